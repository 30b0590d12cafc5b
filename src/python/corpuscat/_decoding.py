"""Makes shards that are not stored raw slice like those that are. Most need pyarrow."""

import bz2
import gzip
import io
import lzma
import os
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

TOKEN_TYPES: dict[int, np.dtype[Any]] = {
    width + 128 * (sign == "i"): np.dtype(f"<{sign}{width}")
    for width in (1, 2, 4, 8)
    for sign in "ui"
}
# Where a shard has no extents, document n is said to start at byte n << ROW_BITS.
ROW_BITS = 40


Key = tuple[str, str, int]  # the path, the column and the row group


class Sliceable(Protocol):
    def __getitem__(self, extent: slice, /) -> bytes | memoryview: ...


def _pyarrow(path: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ImportError(f"{path}: reading it needs pyarrow: pip install pyarrow") from error
    return pyarrow


def _unpack_long_zstd(path: str, data: bytes | memoryview) -> bytes:
    """`zstd --long` writes windows of up to 2 GiB, and pyarrow takes only 128 MiB."""
    try:
        import zstandard
    except ImportError as error:
        raise ImportError(f"{path}: its long window needs: pip install zstandard") from error
    decoder = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    return decoder.stream_reader(data, read_across_frames=True).read()


def _plain_cell(pyarrow: Any, cell: Any) -> Any:
    """Follows dictionaries, runs and extension types to the value itself, or to None."""
    encoded = pyarrow.DictionaryScalar, pyarrow.RunEndEncodedScalar, pyarrow.ExtensionScalar
    while cell.is_valid and isinstance(cell, encoded):
        cell = cell.value
    return cell if cell.is_valid else None


def _tokens(pyarrow: Any, items: Any, dtype: np.dtype[Any]) -> Any:
    is_plain = pyarrow.types.is_integer(items.type)
    return np.asarray(items.to_numpy() if is_plain else items.to_pylist()).astype(dtype)


class Blocks:
    """Decoded parts of shards, within a budget of bytes. The newest is kept whatever its size."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._blocks: dict[Key, Any] = {}
        self._ages: deque[tuple[Key, int]] = deque()
        self._bytes = 0
        self._locks: dict[tuple[int, Key], threading.Lock] = {}

    def lock(self, key: Key) -> threading.Lock:
        """So that one thread decodes. It goes by the process, as a fork could leave it held."""
        return self._locks.setdefault((os.getpid(), key), threading.Lock())

    def get(self, key: Key, decode: Callable[[], Any]) -> Any:
        if (block := self._blocks.get(key)) is not None:
            return block
        with self.lock(key):
            block = self._blocks.get(key)
            return self._keep(key, decode()) if block is None else block

    def _keep(self, key: Key, block: Any) -> Any:
        with suppress(IndexError):
            while self._bytes + block.nbytes > self._budget:
                oldest, size = self._ages.popleft()
                self._blocks.pop(oldest, None)
                self._bytes -= size
        self._blocks[key] = block
        self._ages.append((key, block.nbytes))
        self._bytes += block.nbytes
        return block


class Unpacked:
    """A file that is compressed as a whole."""

    def __init__(
        self, blocks: Blocks, path: str, packed: Sliceable, size: int, compression: int
    ) -> None:
        self._blocks, self._path, self._packed, self._size = blocks, path, packed, size
        self._codec = {1: "gzip", 2: "zstd", 3: "brotli", 4: "bz2", 5: "snappy", 7: "xz"}[
            compression
        ]

    def __getitem__(self, extent: slice) -> memoryview:
        plain: memoryview = self._blocks.get(
            (self._path, "", 0), lambda: memoryview(self._unpack())
        )
        return plain[extent]

    def _unpack(self) -> bytes:
        data = self._packed[0 : self._size]
        # Their `decompress` functions copy the rest of the data after each member.
        if module := {"gzip": gzip, "bz2": bz2, "xz": lzma}.get(self._codec):
            return bytes(module.open(io.BytesIO(data)).read())
        pyarrow = _pyarrow(self._path)
        if self._codec != "snappy":
            try:
                stream = pyarrow.CompressedInputStream(pyarrow.BufferReader(data), self._codec)
                return bytes(stream.read())
            except OSError as error:
                if "too much memory" not in str(error):
                    raise
            return _unpack_long_zstd(self._path, data)
        size = 0
        for place, byte in enumerate(data[:5]):  # It starts with its plain size, seven bits a byte.
            size |= (byte & 127) << 7 * place
            if byte < 128:
                break
        return bytes(pyarrow.decompress(data, size, "snappy", asbytes=True))


class Rows:
    """A column of Parquet, by row groups, or of compressed or encoded Arrow, whole."""

    def __init__(
        self,
        blocks: Blocks,
        path: str,
        column: str,
        dtype: np.dtype[Any],
        is_parquet: bool,
        opener: Callable[[], Any] | None = None,
    ) -> None:
        """`opener` gives a Python file for a shard that is not on a file system."""
        self._blocks, self._path, self._column, self._dtype = blocks, path, column, dtype
        self._pyarrow = _pyarrow(path)
        self._opener = opener
        self._footer: Any = None
        self._starts = [] if is_parquet else [0]

    def _open(self) -> Any:
        return self._opener() if self._opener else self._pyarrow.OSFile(self._path)

    def _read_footer(self) -> None:
        with self._open() as file:
            self._footer = footer = self._pyarrow.parquet.read_metadata(file)
        self._starts = [
            0,
            *accumulate(footer.row_group(i).num_rows for i in range(footer.num_row_groups)),
        ]

    def _decode(self, group: int) -> Any:
        pyarrow = self._pyarrow
        with self._open() as file:
            if self._footer is not None:
                reader = pyarrow.parquet.ParquetFile(file, metadata=self._footer, pre_buffer=False)
                # A name such as "a.b" also selects the field b of a struct a.
                table = reader.read_row_group(group, [self._column], use_threads=False)
                return table.column(self._column)
            options = pyarrow.ipc.IpcReadOptions(use_threads=False)
            if file.read(6) == b"ARROW1":
                reader = pyarrow.ipc.open_file(file, options=options)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                file.seek(0)
                batches = pyarrow.ipc.open_stream(file, options=options)
            chunks = [batch[self._column] for batch in batches]
        if pyarrow.types.is_integer(chunks[0].type):  # Each batch is one document.
            chunks = [pyarrow.ListArray.from_arrays([0, len(chunk)], chunk) for chunk in chunks]
        return pyarrow.chunked_array(chunks)

    def __getitem__(self, extent: slice) -> memoryview:
        """The bytes of one row. An open end takes all of them."""
        if not self._starts:
            with self._blocks.lock((self._path, self._column, -1)):
                if not self._starts:
                    self._read_footer()
        row = extent.start >> ROW_BITS
        group = bisect_right(self._starts, row) - 1
        block = self._blocks.get((self._path, self._column, group), lambda: self._decode(group))
        cell = _plain_cell(self._pyarrow, block[row - self._starts[group]])
        if cell is None:
            return memoryview(b"")
        is_list = hasattr(cell, "values")
        value = _tokens(self._pyarrow, cell.values, self._dtype) if is_list else cell.as_buffer()
        origin = row << ROW_BITS
        end = None if extent.stop is None else extent.stop - origin
        return memoryview(bytes(value))[extent.start - origin : end]


class Widened:
    """Documents that each have a token type of their own, as int64."""

    def __init__(self, data: Sliceable, offsets: memoryview) -> None:
        self._data, self._offsets = data, offsets

    def __getitem__(self, extent: slice) -> bytes:
        row, skip = divmod(extent.start, 1 << ROW_BITS)
        code, start = divmod(self._offsets[row], 1 << 56)
        dtype = TOKEN_TYPES[code]
        start += skip // 8 * dtype.itemsize
        stored = self._data[start : start + (extent.stop - extent.start) // 8 * dtype.itemsize]
        return np.frombuffer(stored, dtype).astype("<i8").tobytes()
