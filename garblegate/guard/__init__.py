"""The core. It does no I/O: drivers bring it events and carry out its commands."""
