"""Returns freed memory to the system."""

import ctypes
import gc
import platform


def give_back_memory() -> None:
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # which by itself returns only the top of its heap
        ctypes.CDLL(None).malloc_trim(0)
