"""Opens shards on first use, and keeps a bounded number of them."""

import json
import os
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ._decoding import ROW_BITS, TOKEN_TYPES, Blocks, Rows, Sliceable, Unpacked, Widened
from ._documents import BYTES, TEXT, Document, Format, untokenised
from ._file import CatalogError, CatalogFile, Strings
from ._mapping import map_file

PER_DOCUMENT = 16
BY_ROWS = 6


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
Shard = tuple[Sliceable, np.dtype[Any], int, int, int, Sequence[int] | None, memoryview]


class Shards(dict[int, Shard]):
    """Maps a file's number to its open shard. Past the limit, the one opened longest ago goes.

    A shard closes when its last user lets go of it, so threads need no lock, which a fork could
    leave held. An OrderedDict would need one.
    """

    def __init__(
        self, file: CatalogFile, roots: Sequence[str], use_mmap: bool, limit: int, cache_bytes: int
    ) -> None:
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
                "format",
                "bytes",
                "token_type",
                "data_offset",
                "first_document",
                "first_extent",
                "first_wrap",
            )
        }
        self._blocks = Blocks(cache_bytes)
        self._compression = file.view("files/compression") if "files/compression" in file else None
        self._ends = file.view("documents/end")
        self._offsets = file.view("documents/offset")
        self._wraps = file.view("documents/wrap")

    def path(self, number: int) -> str:
        path = self._paths[number]
        if {"", ".."}.intersection(path.split("/")) or "\0" in path:
            raise self._file.damaged(f"file {number}", f"the path {path!r} leaves its root")
        return os.path.join(self._roots[self._table["root"][number]], path)

    def __missing__(self, number: int) -> Shard:
        table = self._table
        kind = table["token_type"][number]
        dtype = TOKEN_TYPES.get({PER_DOCUMENT: 136, BYTES: 1, TEXT: 1}.get(kind, kind))
        if dtype is None:
            raise self._file.damaged(f"file {number}", "its token type is unknown")
        with suppress(IndexError):  # Another thread was faster.
            while len(self._ages) >= self._limit:
                self.pop(self._ages.popleft(), None)
        data, offsets = self._decoded(number, dtype)
        shard = self[number] = (
            data,
            dtype,
            dtype.itemsize,
            table["first_document"][number],
            table["data_offset"][number],
            offsets,
            self._wraps[table["first_wrap"][number] : table["first_wrap"][number + 1]],
        )
        self._ages.append(number)
        return shard

    def _string(self, name: str, number: int) -> str:
        return Strings(self._file, f"files/{name}")[number]

    def _decoded(self, number: int, dtype: np.dtype[Any]) -> tuple[Sliceable, Sequence[int] | None]:
        """The shard's plain bytes, and where its documents start unless it is packed."""
        table = self._table
        path, size = self.path(number), table["bytes"][number]
        compression = self._compression[number] if self._compression else 0
        if compression and (entry := self._string("entry", number)) and not os.path.exists(path):
            # MosaicML's own reader has unpacked it, and deleted the compressed file.
            plain = json.loads(entry)["raw_data"]
            name = os.path.basename(plain["basename"])
            path, size, compression = os.path.join(os.path.dirname(path), name), plain["bytes"], 0
        data: Sliceable = self._open(path, size)
        by_rows = range(0, 1 << 100, 1 << ROW_BITS)
        if compression == BY_ROWS:
            is_parquet = table["format"][number] == Format.PARQUET
            return Rows(
                self._blocks, path, self._string("column", number), dtype, is_parquet
            ), by_rows
        if compression:
            data = Unpacked(self._blocks, path, data, size, compression)
        offsets = self._offsets[table["first_extent"][number] : table["first_extent"][number + 1]]
        if table["token_type"][number] == PER_DOCUMENT:
            return Widened(data, offsets), by_rows
        return data, offsets or None

    def document(self, number: int, document: int) -> Document:
        """A whole document of a file, by its number among all documents."""
        data, dtype, width, first, origin, offsets, wraps = self[number]
        before = self._ends[document - 1] if document != first else 0
        size = ((self._ends[document] - before) & 0xFFFFFFFF) * width
        before += bisect_left(wraps, document - first) << 32
        at = origin + before * width if offsets is None else offsets[document - first]
        content = data[at:] if isinstance(data, Rows) else data[at : at + size]
        if len(content) < size:
            raise self._file.damaged(f"document {document}", "it does not lie in its shard")
        kind = self._table["token_type"][number]
        if kind not in (BYTES, TEXT):
            return np.frombuffer(content, dtype).astype(np.int64)
        column, entry = self._string("column", number), self._string("entry", number)
        return untokenised(bytes(content), self._table["format"][number], kind, column, entry)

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
