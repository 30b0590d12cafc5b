"""Opens shards on first use, and keeps a bounded number of them."""

import io
import json
import os
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ._decoding import ROW_BITS, TOKEN_TYPES, Blocks, Rows, Sliceable, Unpacked, Widened
from ._documents import BYTES, TEXT, Document, Format, untokenised
from ._file import CatalogError, CatalogFile, Strings
from ._mapping import NO_SENTINEL, Sentinel, map_file
from ._prefetch import Plan
from ._remote import DecodedShard, RawShard, RemoteFile, RemoteObject
from ._s3 import is_remote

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


class _Checked:
    """Slices a decoder's input or output, so that a cut shard is named and never decoded."""

    def __init__(self, path: str, data: Sliceable, sentinel: Sentinel) -> None:
        self._path, self._data, self._sentinel = path, data, sentinel

    def __getitem__(self, extent: slice) -> bytes:
        try:
            return bytes(self._data[extent])
        except CatalogError:
            raise
        except (OSError, ValueError, LookupError) as error:  # pyarrow's errors name no file.
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, os.strerror(error.errno), self._path) from error
            cause = f"the shard is damaged, or was cut or rewritten after the build: {error}"
            raise CatalogError(f"{self._path}: {cause}") from error
        finally:
            self._sentinel.check()


# A tuple, as the reader unpacks one for each piece of each sample: the bytes, the token type and
# its width, the first document's number, where the first token or each document starts, the
# documents at which the count of tokens wraps, and what shows whether the file has been cut.
Shard = tuple[Sliceable, np.dtype[Any], int, int, int, Sequence[int] | None, memoryview, Sentinel]

_mapping_shards: "WeakValueDictionary[int, Shards]" = WeakValueDictionary()


def _unmap_all() -> None:
    """A forked worker may take SIGBUS over. Mapping its shards anew takes that back."""
    for shards in list(_mapping_shards.values()):
        shards.clear()
        shards._ages.clear()


os.register_at_fork(after_in_child=_unmap_all)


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
        self.has_remote = any(map(is_remote, roots))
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
        self._compression = file.optional("files/compression")
        self._ends = file.view("documents/end")
        self._offsets = file.view("documents/offset")
        self._wraps = file.view("documents/wrap")
        if use_mmap and not all(map(is_remote, roots)):
            _mapping_shards[id(self)] = self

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
        data, offsets, sentinel = self._decoded(number, dtype)
        shard = self[number] = (
            data,
            dtype,
            dtype.itemsize,
            table["first_document"][number],
            table["data_offset"][number],
            offsets,
            self._wraps[table["first_wrap"][number] : table["first_wrap"][number + 1]],
            sentinel,
        )
        self._ages.append(number)
        return shard

    def _string(self, name: str, number: int) -> str:
        return Strings(self._file, f"files/{name}")[number]

    def _source(self, number: int, path: str) -> RemoteObject:
        """Only the place where it was built vouches for an ETag: a copy may have another."""
        root = self._table["root"][number]
        is_original = Strings(self._file, "location/root")[root] == self._roots[root].rstrip("/")
        return RemoteObject(
            path,
            Strings(self._file, "location/etag")[number] if is_original else "",
            self._table["bytes"][number],
        )

    def _decoded(
        self, number: int, dtype: np.dtype[Any]
    ) -> tuple[Sliceable, Sequence[int] | None, Sentinel]:
        """The shard's plain bytes, and where its documents start unless it is packed."""
        table = self._table
        path, size = self.path(number), table["bytes"][number]
        source = self._source(number, path) if is_remote(path) else None
        compression = self._compression[number] if self._compression else 0
        if (
            compression
            and not source
            and (entry := self._string("entry", number))
            and not os.path.exists(path)
        ):
            # MosaicML's own reader has unpacked it, and deleted the compressed file.
            plain = json.loads(entry)["raw_data"]
            name = os.path.basename(plain["basename"])
            path, size, compression = os.path.join(os.path.dirname(path), name), plain["bytes"], 0
        stored, sentinel = (RemoteFile(source), NO_SENTINEL) if source else self._open(path, size)
        data: Sliceable = stored
        extents = self._offsets[table["first_extent"][number] : table["first_extent"][number + 1]]
        offsets: Sequence[int] | None = extents or None
        by_rows = range(0, 1 << 100, 1 << ROW_BITS)
        if compression == BY_ROWS:
            opener = (
                None if source is None else lambda: io.BufferedReader(RemoteFile(source), 1 << 16)
            )
            is_parquet = table["format"][number] == Format.PARQUET
            data, offsets = (
                Rows(self._blocks, path, self._string("column", number), dtype, is_parquet, opener),
                by_rows,
            )
            data = data if source else _Checked(path, data, sentinel)
        elif compression:
            packed = stored if source else _Checked(path, stored, sentinel)
            data = Unpacked(self._blocks, path, packed, size, compression)
        if table["token_type"][number] == PER_DOCUMENT:
            data, offsets = Widened(data, extents), by_rows
        if source:
            data = RawShard(source) if data is stored else DecodedShard(data)
        return data, offsets, sentinel

    def span(self, number: int, documents: range) -> tuple[int, int]:
        """The first byte and the size of one document, or of neighbours in a packed file."""
        _, _, width, first, origin, offsets, wraps, _ = self[number]

        def tokens_before(document: int) -> int:
            low = self._ends[document - 1] if document != first else 0
            return low + (bisect_left(wraps, document - first) << 32)

        before = tokens_before(documents.start)
        at = origin + before * width if offsets is None else offsets[documents.start - first]
        return at, (tokens_before(documents.stop) - before) * width

    def document(self, number: int, document: int) -> Plan:
        """A whole document of a file, by its number among all documents."""
        data, dtype, *_, sentinel = self[number]
        at, size = self.span(number, range(document, document + 1))
        kind, form = self._table["token_type"][number], self._table["format"][number]

        def make(parts: list[Any]) -> Document:
            if not 0 <= size <= len(parts[0]):
                raise self._file.damaged(f"document {document}", "it does not lie in its shard")
            copy = (
                bytes(parts[0])
                if kind in (BYTES, TEXT)
                else np.frombuffer(parts[0], dtype).astype(np.int64)
            )
            sentinel.check()
            if not isinstance(copy, bytes):
                return copy
            return untokenised(
                copy,
                form,
                kind,
                self._string("column", number),
                self._string("entry", number),
            )

        is_by_rows = self._compression and self._compression[number] == BY_ROWS
        return [data[at:] if is_by_rows else data[at : at + size]], make

    def page_bytes(self, readers: int) -> int:
        """The unit in which one of `readers` should fetch, or zero to fetch only what it needs.

        A block's documents come up at about the same time. So a quarter of a block is worth
        fetching whole, if this reader gets several of its documents.
        """
        manifest = self._file.manifest
        documents: int = manifest.get("shuffle_block", 0) // 4
        if documents < 2 * readers:
            return 0
        return int(
            np.clip(documents * manifest["bytes"] // max(manifest["documents"], 1), 4096, 1 << 20)
        )

    def _open(self, path: str, size: int) -> tuple[Sliceable, Sentinel]:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        plain = _PlainFile(path, descriptor)
        if (found := os.fstat(descriptor).st_size) != size:
            raise CatalogError(
                f"{path}: the shard has changed: it has {found:,} bytes, and the catalog says {size:,}"
            )
        if not self._use_mmap:
            return plain, NO_SENTINEL
        try:
            return map_file(path, descriptor, size)
        except OSError as error:
            cause = f"{error.strerror}; open the catalog with mmap=False"
            raise OSError(error.errno, cause, path) from None
