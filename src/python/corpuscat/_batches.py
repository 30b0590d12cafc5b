"""What samplers and streams share: a rank's part of each batch, and a run's position."""

import warnings
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch.distributed as distributed

from ._dataset import Dataset
from ._file import CatalogError


def rank_and_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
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


class Batches:
    """This rank's part of each global batch. A last batch that is not whole is left out."""

    def __init__(
        self, dataset: Dataset, global_batch: int | None, rank: int | None, world_size: int | None
    ) -> None:
        rank, self.world_size = rank_and_size(rank, world_size)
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
