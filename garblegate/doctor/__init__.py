"""Examines one back end at length, and names what is likely wrong with it."""
