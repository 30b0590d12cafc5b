"""Memory mappings that hold no file descriptor. Those of the `mmap` module keep one each."""

import ctypes
import mmap
import os

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_FAILED = ctypes.c_void_p(-1).value


class _Pages:
    """Owns a mapping. NumPy keeps it alive for as long as any view of it is."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, True),
        }
        self._unmap = _libc.munmap
        self._extent = address, size

    def __del__(self) -> None:
        self._unmap(*self._extent)


def map_file(descriptor: int, size: int) -> memoryview:
    """The file's first `size` bytes, read-only. The descriptor may be closed afterwards."""
    if size == 0:
        return memoryview(b"")
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == _FAILED:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return np.asarray(_Pages(address, size)).data
