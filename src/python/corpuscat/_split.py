"""Turns a corpus's sample number into tokens. This is the trainer's hot path."""

from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._documents import Document
from ._file import CatalogFile
from ._shards import Shards


class _Segment:
    def __init__(self, file: CatalogFile, group: str, seq_len: int) -> None:
        self.seq_len = seq_len
        self.first_sample = file.view(f"{group}/streams/first_sample")
        self.samples = file.view(f"{group}/streams/samples")
        self.first_position = file.view(f"{group}/streams/first_position")
        self.first_row = file.view(f"{group}/streams/first_row")
        self.first_shuffled = file.view(f"{group}/streams/first_shuffled")
        self.order = file.view(f"{group}/order")
        self.row_position = file.view(f"{group}/row_position")
        self.row_offset = file.view(f"{group}/row_offset")
        self.shuffle = file.view(f"{group}/shuffle")


class Split:
    def __init__(self, file: CatalogFile, shards: Shards, facts: dict[str, Any]) -> None:
        self.facts = facts
        self.group = group = f"splits/{facts['name']}"
        self.corpus = file.view(f"{group}/corpus")
        self.corpus_index = file.view(f"{group}/corpus_index")
        self.corpus_sample = file.view(f"{group}/corpus_sample")
        self._segments = [
            _Segment(file, f"{group}/{number}", segment["seq_len"])
            for number, segment in enumerate(facts["segments"])
        ][::-1]
        self._file = file
        self._shards = shards
        self._extra = int(file.manifest["extra_token"])
        self._first_file = file.view("corpora/first_file")
        self._first_document = file.view("files/first_document")
        self._ends = file.view("documents/end")

    def supplied(self, corpus: int) -> int:
        """How many samples a corpus supplies in all."""
        last = self._segments[0]
        return last.first_sample[corpus] + last.samples[corpus]

    def document(self, corpus: int, sample: int) -> Document:
        """A sample of a split that is not packed."""
        segment = next(one for one in self._segments if sample >= one.first_sample[corpus])
        position = segment.first_position[corpus] + sample - segment.first_sample[corpus]
        low, high = self._first_file[self.corpus[corpus] : self.corpus[corpus] + 2]
        document = self._first_document[low] + segment.order[position]
        return self._shards.document(
            bisect_right(self._first_document, document, low, high) - 1, document
        )

    def read(
        self, corpus: int, sample: int, padding: int, boundaries: list[int] | None = None
    ) -> NDArray[np.int64]:
        """Appends the end of each document's piece to `boundaries`, which starts as `[0]`."""
        try:
            parts, dtypes, missing = self._gather(corpus, sample, boundaries)
        except IndexError as error:
            raise self._file.damaged(
                self.group, f"sample {sample} of corpus {corpus}: {error}"
            ) from None
        if not missing and dtypes.count(dtypes[0]) == len(dtypes):
            return np.frombuffer(b"".join(parts), dtypes[0]).astype(np.int64)
        arrays = [np.frombuffer(part, dtype) for part, dtype in zip(parts, dtypes)]
        return np.concatenate([*arrays, np.full(missing, padding)], dtype=np.int64)

    def _gather(
        self, corpus: int, sample: int, boundaries: list[int] | None
    ) -> tuple[list[memoryview | bytes], list[np.dtype[Any]], int]:
        for segment in self._segments:
            if sample >= (first_sample := segment.first_sample[corpus]):
                break
        row = segment.first_row[corpus]
        row += segment.shuffle[segment.first_shuffled[corpus] + sample - first_sample]
        start = segment.first_position[corpus] + segment.row_position[row]
        skip = segment.row_offset[row]
        wanted = segment.seq_len + self._extra

        shards, ends, first_document = self._shards, self._ends, self._first_document
        number = self.corpus[corpus]
        low, high = self._first_file[number], self._first_file[number + 1]
        base = first_document[low]
        several_files = high - low > 1
        if not several_files:
            data, dtype, width, first, origin, offsets, wraps = shards[low]
        parts: list[memoryview | bytes] = []
        dtypes = []
        for document in segment.order[start : segment.first_position[corpus + 1]]:
            document += base
            if several_files:
                file = bisect_right(first_document, document, low, high) - 1
                data, dtype, width, first, origin, offsets, wraps = shards[file]
            before = ends[document - 1] if document != first else 0
            count = ends[document] - before - skip
            if wraps:
                count &= 0xFFFFFFFF
                before += bisect_left(wraps, document - first) << 32
            if count:
                if count > wanted:
                    count = wanted
                at = origin + before * width if offsets is None else offsets[document - first]
                at += skip * width
                part = data[at : at + count * width]
                if len(part) != count * width:
                    raise IndexError(f"document {document} does not lie in its shard")
                parts.append(part)
                dtypes.append(dtype)
                if boundaries is not None:
                    boundaries.append(boundaries[-1] + count)
                wanted -= count
                if not wanted:
                    break
            skip = 0
        return parts, dtypes, wanted
