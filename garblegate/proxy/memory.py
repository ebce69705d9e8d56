"""Gives back the memory that a rush of requests took."""

import ctypes
import gc
import platform


def give_back() -> None:
    """It takes some milliseconds, so it is for when no request is running."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # which by itself returns only the top of its heap
        ctypes.CDLL(None).malloc_trim(0)
