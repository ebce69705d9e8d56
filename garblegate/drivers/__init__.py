"""What carries the core's steps: one driver for asyncio, and one that blocks."""
