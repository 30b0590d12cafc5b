"""Opens shards on first use, and keeps a bounded number of them."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ._file import CatalogError, CatalogFile, Strings
from ._mapping import map_file

_TOKEN_TYPES: dict[int, np.dtype[Any]] = {
    width + 128 * (sign == "i"): np.dtype(f"<{sign}{width}")
    for width in (1, 2, 4, 8)
    for sign in "ui"
}


class _PlainFile:
    """Slices like a mapping, by plain reads. These move no file position, so a fork is safe."""

    def __init__(self, path: str, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._close = os.close

    def __getitem__(self, extent: slice) -> bytes:
        data = b""
        while (at := extent.start + len(data)) < extent.stop:
            if not (more := os.pread(self._descriptor, extent.stop - at, at)):
                raise CatalogError(f"{self._path}: byte {at}: the file ends too soon")
            data += more
        return data

    def __del__(self) -> None:
        self._close(self._descriptor)


# A tuple, as the reader unpacks one for each piece of each sample: the bytes, the token type and
# its width, the first document's number, where the first token or each document starts, and the
# documents at which the count of tokens wraps.
Shard = tuple[memoryview | _PlainFile, np.dtype[Any], int, int, int, memoryview | None, memoryview]


class Shards(dict[int, Shard]):
    """Maps a file's number to its open shard. Past the limit, the one opened longest ago goes.

    A shard closes when its last user lets go of it, so threads need no lock, which a fork could
    leave held. An OrderedDict would need one.
    """

    def __init__(self, file: CatalogFile, roots: Sequence[str], use_mmap: bool, limit: int) -> None:
        super().__init__()
        self._file = file
        self._roots = roots
        self._use_mmap = use_mmap
        self._limit = limit
        self._ages: deque[int] = deque()
        self._paths = Strings(file, "files/path")
        self._table = {
            name: file.view(f"files/{name}")
            for name in (
                "root",
                "bytes",
                "token_type",
                "data_offset",
                "first_document",
                "first_extent",
                "first_wrap",
            )
        }
        self._offsets = file.view("documents/offset")
        self._wraps = file.view("documents/wrap")

    def path(self, number: int) -> str:
        path = self._paths[number]
        if {"", ".."}.intersection(path.split("/")) or "\0" in path:
            raise self._file.damaged(f"file {number}", f"the path {path!r} leaves its root")
        return os.path.join(self._roots[self._table["root"][number]], path)

    def __missing__(self, number: int) -> Shard:
        table = self._table
        dtype = _TOKEN_TYPES.get(table["token_type"][number])
        if dtype is None:
            raise self._file.damaged(f"file {number}", "its token type is unknown")
        first, end = table["first_extent"][number : number + 2]
        with suppress(IndexError):  # Another thread was faster.
            while len(self._ages) >= self._limit:
                self.pop(self._ages.popleft(), None)
        shard = self[number] = (
            self._open(self.path(number), table["bytes"][number]),
            dtype,
            dtype.itemsize,
            table["first_document"][number],
            table["data_offset"][number],
            self._offsets[first:end] if end > first else None,
            self._wraps[table["first_wrap"][number] : table["first_wrap"][number + 1]],
        )
        self._ages.append(number)
        return shard

    def _open(self, path: str, size: int) -> memoryview | _PlainFile:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        plain = _PlainFile(path, descriptor)
        if (found := os.fstat(descriptor).st_size) != size:
            raise CatalogError(
                f"{path}: the shard has changed: it has {found:,} bytes, and the catalog says {size:,}"
            )
        if not self._use_mmap:
            return plain
        try:
            return map_file(descriptor, size)
        except OSError as error:
            cause = f"{error.strerror}; open the catalog with mmap=False"
            raise OSError(error.errno, cause, path) from None
