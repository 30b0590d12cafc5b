"""Samplers and streams for PyTorch's `DataLoader` and torchdata's `StatefulDataLoader`.

A position in a run is the snapshot id and the number of samples that all ranks have had. So a run
resumes with any number of ranks and workers, also in a catalog that continues the old one.
"""

import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed
from torch.utils import data

from ._catalog import Catalog
from ._dataset import Dataset
from ._file import CatalogError
from ._files import files_of, read_files
from ._prefetch import BUFFER_BYTES

__all__ = ["BatchSampler", "BatchStream", "FileStream"]

_MOST_WORKERS = 1024
_BEGAN, _PENDING, _ORIGIN, _NO_ORIGIN = range(4)  # The rows that a stream shares with its workers.


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    is_running = distributed.is_available() and distributed.is_initialized()
    if world_size is None:
        world_size = distributed.get_world_size() if is_running else 1
    if rank is None and not is_running and world_size > 1:
        raise ValueError("give the rank too")
    if rank is None:
        rank = distributed.get_rank() if is_running else 0
    if not 0 <= rank < world_size:
        raise ValueError(f"there is no rank {rank} among {world_size}")
    return rank, world_size


def _worker() -> tuple[int, int]:
    worker = data.get_worker_info()
    return (worker.id, worker.num_workers) if worker else (0, 1)


class _Batches:
    """This rank's part of each global batch. A last batch that is not whole is left out."""

    def __init__(
        self, dataset: Dataset, global_batch: int | None, rank: int | None, world_size: int | None
    ) -> None:
        rank, self.world_size = _place(rank, world_size)
        if global_batch is None:
            global_batch = dataset.catalog.recipe.get("global_batch")
        if global_batch is None:
            raise ValueError("give global_batch, as the catalog's recipe has none")
        if global_batch < self.world_size:
            raise ValueError(
                f"a batch of {global_batch} has nothing for some of {self.world_size} ranks"
            )
        self.dataset = dataset
        self.global_batch = global_batch
        self._part = (
            global_batch * rank // self.world_size,
            global_batch * (rank + 1) // self.world_size,
        )
        self._start = self._next = 0
        # Step `s` begins at sample `origin + s * global_batch`. None if the last load did not tell.
        self._origin: int | None = 0
        # A run with this batch is at the catalog's last cut by now, if the recipe was made for it.
        cuts = [old["samples"] for old in dataset.catalog.manifest.get("ancestors", [])]
        has_phases = len({seq_len for _, seq_len in dataset._seq_lens()}) > 1
        resumes = has_phases and cuts and dataset.split == "train" and self._is_recipes_batch()
        self._warn_of_mixed_lengths(cuts[0] if resumes else 0)

    def _is_recipes_batch(self) -> bool:
        return self.dataset.catalog.recipe.get("global_batch") == self.global_batch

    def _warn_of_mixed_lengths(self, start: int) -> None:
        """Warns if a batch of a pass from `start` would hold samples of two sequence lengths."""
        for (_, before), (first, after) in pairwise(self.dataset._seq_lens()):
            batch = first - (first - start) % self.global_batch
            if before == after or batch == first or batch not in self._firsts(start):
                continue
            advice = (
                f"The batches begin at sample {start:,}, and so do not line up with the phases"
                if self._is_recipes_batch()
                else f"Build with --global-batch {self.global_batch}, so that each phase ends on a whole batch"
            )
            warnings.warn(
                f"{self.dataset.catalog.path}: the batch of step {batch // self.global_batch:,}"
                f" would mix the sequence lengths {before} and {after}, which change at sample"
                f" {first:,}. {advice}",
                stacklevel=4,
            )
            return

    def _step_origin(self) -> int | None:
        return self._origin

    def _pass_start(self) -> int:
        """The sample at which the current pass began, or the next will after a load."""
        return self._start

    def _firsts(self, start: int, stride: int = 1) -> range:
        return range(start, len(self.dataset) - self.global_batch + 1, stride * self.global_batch)

    def _indices(self, first: int) -> range:
        return range(first + self._part[0], first + self._part[1])

    def __len__(self) -> int:
        return len(self._firsts(self._pass_start()))

    def _state_at(self, sample: int) -> dict[str, Any]:
        return {"snapshot_id": self.dataset.catalog.snapshot_id, "sample": sample}

    def state_dict(self) -> dict[str, Any]:
        """The position after what has been handed out. A plain `DataLoader` with workers runs
        ahead of the training loop, so use `state_at_step` with one."""
        state, origin = self._state_at(self._next), self._step_origin()
        if origin is not None and (self._next - origin) % self.global_batch == 0:
            state["step"] = (self._next - origin) // self.global_batch
        return {**state, "global_batch": self.global_batch}

    def state_after(self, batches: int) -> dict[str, Any]:
        """The position when that many batches have been used, since the start or the last load.

        After a load, that count is not the global step. `state_at_step` takes the global step.
        """
        return self._state_at(self._pass_start() + batches * self.global_batch)

    def state_at_step(self, global_step: int) -> dict[str, Any]:
        """The position when the run has had that many steps in all, over all of its restarts.

        The state holds the step, so the count stays right if the run resumes at another batch size.
        """
        origin, start = self._step_origin(), self._pass_start()
        if origin is None:
            raise ValueError(
                f"the position that was loaded, sample {start:,}, has no step, and is not a whole"
                f" number of batches of {self.global_batch}; use state_after"
            )
        sample = origin + global_step * self.global_batch
        if sample < start:
            raise ValueError(
                f"step {global_step:,} is before step {(start - origin) // self.global_batch:,}, at"
                " which the run resumed; count the steps from the start of the run"
            )
        if sample > len(self.dataset):
            raise ValueError(
                f"step {global_step:,} is past the end of the split's {len(self.dataset):,} samples"
            )
        return {**self._state_at(sample), "step": global_step}

    def _load(self, state: Mapping[str, Any], in_flight: int = 0) -> None:
        catalog = self.dataset.catalog
        snapshot_id, sample = state["snapshot_id"], state["sample"]
        shared = catalog.shared_samples(snapshot_id)
        if shared is None:
            raise CatalogError(
                f"{catalog.path}: the position is in snapshot {snapshot_id}, which this catalog neither is nor continues"
            )
        if self.dataset.split == "train" and sample - in_flight > shared:
            raise CatalogError(
                f"{catalog.path}: the position is at sample {sample:,}, but this catalog leaves snapshot {snapshot_id} at sample {shared:,}"
            )
        if sample < 0:
            raise ValueError(f"there is no sample {sample}")
        self._start = self._next = sample
        # A state without a step is taken to come from a run at this batch size.
        rest = sample % self.global_batch
        step = state.get("step", None if rest else sample // self.global_batch)
        self._origin = None if step is None else sample - step * self.global_batch
        if rest:
            self._warn_of_mixed_lengths(sample)

    def _position_in(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """A position, or the one in the state of a `StatefulDataLoader`."""
        since = state.get("_steps_since_snapshot", 0)
        snapshot = state.get("_snapshot", {})
        holders = [
            snapshot.get("_main_snapshot", state),
            *snapshot.get("_worker_snapshots", {}).values(),
        ]
        found = [
            one.get(key) for one in holders for key in ("_index_sampler_state", "dataset_state")
        ]
        # Each worker of a stream has the position of its own next batch, and the first is the run's.
        positions = [one for one in found if one and "snapshot_id" in one] or [state]
        position = dict(min(positions, key=lambda one: one["sample"]))
        position["sample"] += since * position.get("global_batch", self.global_batch)
        if "step" in position:
            position["step"] += since
        return position


class BatchSampler(_Batches, data.Sampler[list[int]]):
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
        _Batches.__init__(self, dataset, global_batch, rank, world_size)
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


class BatchStream(_Batches, data.IterableDataset[Any]):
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
        self._rank, self._world_size = _place(rank, world_size)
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
