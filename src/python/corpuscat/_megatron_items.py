"""Samples in the shape that Megatron's `GPTDataset` gives them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._dataset import Dataset
from ._prefetch import fetch

NO_PAD = -1


def _token(tokenizer: Any, name: str) -> Any:
    try:
        return getattr(tokenizer, name)
    except Exception:  # Tokenizers raise all sorts for a token that they lack.
        return None


def _pad_id(tokenizer: Any, allow_ambiguous: bool) -> int:
    """The id that is masked from the loss: none, if another special token shares it."""
    pad = _token(tokenizer, "pad")
    special = _token(tokenizer, "special_tokens_dict") or {}
    others = [token for name, token in special.items() if name != "pad_token"]
    others = others or [_token(tokenizer, "eos"), _token(tokenizer, "eod")]
    return NO_PAD if pad is None or (pad in others and not allow_ambiguous) else int(pad)


@dataclass(frozen=True)
class ItemOptions:
    eod_id: int | None = None
    pad_id: int = NO_PAD
    reset_position_ids: bool = False
    reset_attention_mask: bool = False
    eod_mask_loss: bool = False
    create_attention_mask: bool = True

    @classmethod
    def from_config(cls, config: Any) -> "ItemOptions":
        tokenizer = getattr(config, "tokenizer", None)
        return cls(
            _token(tokenizer, "eod"),
            _pad_id(tokenizer, getattr(config, "allow_ambiguous_pad_tokens", False)),
            bool(getattr(config, "reset_position_ids", False)),
            bool(getattr(config, "reset_attention_mask", False)),
            bool(getattr(config, "eod_mask_loss", False)),
            bool(getattr(config, "create_attention_mask", True)),
        )


@cache
def _plain(length: int) -> tuple[NDArray[np.int64], torch.Tensor]:
    positions = np.arange(length, dtype=np.int64)
    return positions, torch.from_numpy(positions.copy())


@cache
def _causal(length: int) -> tuple[NDArray[np.bool_], torch.Tensor]:
    """True where a token may not look. Items share it, as in Megatron, so do not write to it."""
    mask = ~np.tri(length, dtype=np.bool_)[None]
    return mask, torch.from_numpy(mask)


class GPTDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Items with `tokens`, `labels`, `loss_mask`, `position_ids` and perhaps `attention_mask`.

    A blend's items also have `dataset_id`. Index None gives a filler whose loss is all masked.
    """

    def __init__(self, samples: Dataset, options: ItemOptions) -> None:
        self._needs_eod = (
            options.reset_position_ids or options.reset_attention_mask or options.eod_mask_loss
        )
        if self._needs_eod and options.eod_id is None:
            raise ValueError("end-of-document masks and resets need a tokenizer with an eod id")
        self.samples = samples
        self.options = options
        catalog = samples.catalog
        self._has_extra = catalog.manifest["extra_token"]
        self._is_blend = len(samples._split.corpus) > 1
        if not self._is_blend and catalog.manifest["order"] == "megatron":
            facts = json.loads(catalog.array("location/megatron").tobytes())
            self._is_blend = facts["splits"][samples.split]["blended"]
        self._id_type = np.int16 if len(samples._split.corpus) < 2**15 else np.int32

    @property
    def split(self) -> Any:
        """Megatron's data loader asks a dataset for its `Split`."""
        from megatron.core.datasets.utils import Split

        return Split[self.samples.split]

    index_split = split

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int | None) -> dict[str, Any]:
        corpus, sample = self.samples.locate(0 if index is None else index)
        return self._item(
            corpus, self.samples._split.read(corpus, sample, self.options.pad_id), index is None
        )

    def __getitems__(self, indices: Sequence[int | None]) -> list[dict[str, Any]]:
        if not self.samples.catalog._shards.has_remote:
            return [self[index] for index in indices]
        places = [self.samples.locate(0 if index is None else index) for index in indices]
        texts = fetch([self.samples._split.plan(*place, self.options.pad_id) for place in places])
        return [
            self._item(place[0], text, index is None)
            for place, text, index in zip(places, texts, indices)
        ]

    def _item(self, corpus: int, text: NDArray[np.int64], is_filler: bool) -> dict[str, Any]:
        options = self.options
        if self._has_extra:
            tokens, labels = text[:-1], text[1:].copy()
        else:
            tokens, labels = text, np.append(text[1:], options.pad_id)
        length = len(tokens)
        loss_mask = (labels != options.pad_id).astype(np.float32)
        item: dict[str, Any] = {"dataset_id": self._id_type(corpus)} if self._is_blend else {}
        item["tokens"] = torch.from_numpy(tokens)
        item["labels"] = torch.from_numpy(labels)
        if options.create_attention_mask:
            item["attention_mask"] = _causal(length)[1]
        item["loss_mask"] = torch.from_numpy(loss_mask)
        item["position_ids"] = _plain(length)[1]
        if self._needs_eod:
            self._mark_documents(item, np.flatnonzero(tokens == options.eod_id), loss_mask)
        # The embedding must be able to look up what pads the sample.
        tokens[tokens == options.pad_id] = 0
        labels[labels == options.pad_id] = 0
        if is_filler:
            loss_mask[:] = 0
        return item

    def _mark_documents(
        self, item: dict[str, Any], ends: NDArray[np.intp], loss_mask: NDArray[np.float32]
    ) -> None:
        options = self.options
        length = len(loss_mask)
        if options.eod_mask_loss:
            loss_mask[ends] = 0
        starts = [0, *(ends + 1).tolist()]
        documents = list(zip(starts, [*starts[1:], length]))[1:]
        if options.reset_position_ids:
            positions = _plain(length)[0].copy()
            for start, end in documents:
                positions[start:end] -= start
            item["position_ids"] = torch.from_numpy(positions)
        if options.reset_attention_mask and options.create_attention_mask:
            mask = _causal(length)[0].copy()
            for start, end in documents:
                mask[0, start:end, :start] = True
            item["attention_mask"] = torch.from_numpy(mask)
