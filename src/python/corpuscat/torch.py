"""Samplers and streams for PyTorch's `DataLoader` and torchdata's `StatefulDataLoader`.

A position in a run is the snapshot id and the number of samples that all ranks have had. So a run
resumes with any number of ranks and workers, also in a catalog that continues the old one.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ._batches import Batches, rank_and_size
from ._catalog import Catalog
from ._dataset import Dataset
from ._file import CatalogError
from ._files import files_of, read_files
from ._prefetch import BUFFER_BYTES

__all__ = ["BatchSampler", "BatchStream", "FileStream"]

_MOST_WORKERS = 1024
_BEGAN, _PENDING, _ORIGIN, _NO_ORIGIN = range(4)  # The rows that a stream shares with its workers.


def _worker() -> tuple[int, int]:
    worker = data.get_worker_info()
    return (worker.id, worker.num_workers) if worker else (0, 1)


class BatchSampler(Batches, data.Sampler[list[int]]):
    """For `DataLoader(dataset, batch_sampler=...)`. Step `s` is the samples from `s * global_batch` on.

    `global_batch` is by default that of the catalog's recipe.
    `rank` and `world_size` are those of data parallelism, and by default `torch.distributed`'s.
    A pass starts at the position that was loaded just before it, and else at zero.
    """

    def __init__(
        self,
        dataset: Dataset,
        global_batch: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        Batches.__init__(self, dataset, global_batch, rank, world_size)
        self._is_loaded = False

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Also takes the state of a `StatefulDataLoader`, which itself refuses another worker count."""
        self._load(self._position_in(state))
        self._is_loaded = True

    def __iter__(self) -> Iterator[list[int]]:
        if not self._is_loaded:
            self._start = self._next = 0
        self._is_loaded = False
        for first in self._firsts(self._start):
            self._next = first + self.global_batch
            yield list(self._indices(first))


class BatchStream(Batches, data.IterableDataset[Any]):
    """The same batches, read ahead. For `DataLoader(stream, batch_size=None)`: workers take turns.

    A batch is one array, or a list if its samples are documents or differ in length.
    A pass starts at the position that was loaded just before it, and else at zero.
    """

    def __init__(
        self,
        dataset: Dataset,
        global_batch: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        buffer_bytes: int = BUFFER_BYTES,
    ) -> None:
        super().__init__(dataset, global_batch, rank, world_size)
        self._buffer_bytes = buffer_bytes
        # Workers iterate over copies of this object, so what outlasts a pass is in shared memory.
        # Each worker has a column: where its current pass began, where its next pass will, the
        # origin of the steps, and 1 if that is not known.
        self._shared = torch.zeros(4, _MOST_WORKERS, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        # `StatefulDataLoader` loads into each worker the position of that worker's next batch.
        self._is_loaded_in_worker = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._shared.share_memory_()

    def __copy__(self) -> "BatchStream":
        copied = object.__new__(type(self))
        copied.__setstate__({**vars(self), "_shared": self._shared.clone()})
        return copied

    def _pass_start(self) -> int:
        return int(self._shared[_BEGAN].min())

    def _step_origin(self) -> int | None:
        worker = _worker()[0]
        return None if self._shared[_NO_ORIGIN, worker] else int(self._shared[_ORIGIN, worker])

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Also takes the state of a `StatefulDataLoader`, for another worker count or batch size."""
        worker, workers = _worker()
        state = self._position_in(state)
        if workers > 1 and state.get("global_batch", self.global_batch) != self.global_batch:
            raise ValueError(
                f"the workers' positions are for batches of {state['global_batch']}; pass the"
                " loader's state to the stream's load_state_dict instead"
            )
        self._load(state, (workers - 1) * self.global_batch)
        own = self._shared[:, worker::workers]
        own[_BEGAN], own[_ORIGIN], own[_NO_ORIGIN] = (
            self._start,
            self._origin or 0,
            self._origin is None,
        )
        self._is_loaded_in_worker = data.get_worker_info() is not None
        if not self._is_loaded_in_worker:
            own[_PENDING] = self._start

    def _begin_pass(self) -> None:
        worker, workers = _worker()
        if workers > _MOST_WORKERS:
            raise ValueError(f"a stream takes at most {_MOST_WORKERS:,} workers")
        own = self._shared[:, worker::workers]
        if not self._is_loaded_in_worker:
            self._start = self._next = int(own[_PENDING, 0]) + worker * self.global_batch
        own[_BEGAN], own[_PENDING] = self._start, 0
        self._is_loaded_in_worker = False

    def __iter__(self) -> Iterator[Any]:
        # A worker must use up a loaded position even if it is never asked for a batch. The main
        # process waits for the first request, as a loader may load a position until then.
        if data.get_worker_info():
            self._begin_pass()
        return self._batches()

    def _batches(self) -> Iterator[Any]:
        if not data.get_worker_info():
            self._begin_pass()
        workers = _worker()[1]
        firsts = self._firsts(self._start, workers)
        indices = chain.from_iterable(map(self._indices, firsts))
        samples = self.dataset.read_ahead(indices, self._buffer_bytes, workers * self.world_size)
        for first in firsts:
            batch = list(islice(samples, len(self._indices(first))))
            self._next = first + firsts.step
            is_even = self.dataset.seq_len and len(batch[0]) == min(map(len, batch)) == max(
                map(len, batch)
            )
            yield np.stack(batch) if is_even else batch


class FileStream(data.IterableDataset[Any]):
    """Documents in file order, such as JSONL lines or tar samples. It also reads a catalog of `scan`.

    The files are dealt to the ranks, and each rank's to its workers. So a position is that of one
    worker, as `StatefulDataLoader` keeps it, and needs the same ranks and workers again.
    """

    def __init__(
        self,
        catalog: Catalog,
        corpus: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        buffer_bytes: int = BUFFER_BYTES // 4,
    ) -> None:
        self.catalog = catalog
        self._rank, self._world_size = rank_and_size(rank, world_size)
        self._rows = files_of(catalog, corpus)[self._rank :: self._world_size]
        self._buffer_bytes = buffer_bytes
        self._start = self._next = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            "snapshot_id": self.catalog.snapshot_id,
            "reader": [self._rank, self._world_size, *_worker()],
            "document": self._next,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if {**state, "document": self._next} != self.state_dict():
            raise CatalogError(
                f"{self.catalog.path}: the position is of another snapshot, rank or worker"
            )
        self._start = self._next = state["document"]

    def __iter__(self) -> Iterator[Any]:
        worker, workers = _worker()
        start, self._start = self._start, 0
        for first, documents in read_files(
            self.catalog, self._rows[worker::workers], start, self._buffer_bytes
        ):
            for self._next, document in enumerate(documents, first + 1):
                yield document
