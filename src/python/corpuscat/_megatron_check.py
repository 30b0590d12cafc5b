"""Compares a trainer's settings with a catalog, or with the cache that was exported from one."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._catalog import Catalog, Path
from ._file import CatalogError

_SPLITS = ("train", "valid", "test")
_FLAGS = ("--samples", "--valid-samples", "--test-samples")


def _size_problems(catalog: Catalog, sizes: Sequence[int | None], config: Any) -> Iterator[str]:
    for name, flag, size in zip(_SPLITS, _FLAGS, sizes):
        if name not in catalog:
            # Megatron names a size for every split, also for one that it has no data for.
            if size and name == "train":
                yield f"the trainer wants {size:,} train samples, but the catalog has no train split"
            continue
        split = catalog[name]
        if all(one["seq_len"] != config.sequence_length for one in split._split.facts["segments"]):
            yield (
                f"the trainer's sequence length is {config.sequence_length}, "
                f"but the catalog's is {split.seq_len}"
            )
        if not size:
            continue
        built = split.requested_samples
        if catalog.manifest["order"] == "megatron" and size != built:
            yield (
                f"the trainer wants {size:,} {name} samples, but the catalog was built for "
                f"{'one pass' if built is None else f'{built:,}'}, and Megatron's order depends "
                f"on that count; build it with {flag} {size}"
            )
        elif size > len(split) and size != built:
            yield (
                f"the trainer wants {size:,} {name} samples, but the catalog has {len(split):,}; "
                f"build it with {flag} {size}"
            )


def check_trainer(catalog: Catalog, sizes: Sequence[int | None], config: Any) -> None:
    problems = list(dict.fromkeys(_size_problems(catalog, sizes, config)))
    extra = catalog.manifest.get("extra_token", True)
    if getattr(config, "add_extra_token_to_sequence", extra) != extra:
        problems.append(f"the catalog was built with add_extra_token_to_sequence={extra}")
    seed = catalog.manifest.get("seed")
    if catalog.manifest.get("order") == "megatron" and getattr(config, "random_seed", seed) != seed:
        problems.append(f"the trainer's seed is {config.random_seed}, but the catalog's is {seed}")
    if problems:
        raise CatalogError(f"{catalog.path}: " + "; ".join(problems))


def tokenizer_identity(tokenizer: Any) -> str:
    """What `export megatron-cache --tokenizer-json` takes, for one of Megatron's tokenizers."""
    return json.dumps(tokenizer, default=lambda value: value.unique_identifiers)


def _differences(field: str, theirs: Any, ours: Any) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        if list(theirs) != list(ours) and theirs == ours:
            yield f"{field} has the same keys in another order"
        for key in {**ours, **theirs}:
            yield from _differences(
                f"{field}.{key}", theirs.get(key, "(absent)"), ours.get(key, "(absent)")
            )
    elif isinstance(theirs, list) and isinstance(ours, list):
        if len(theirs) != len(ours):
            yield f"{field} has {len(theirs)} entries in Megatron, and {len(ours)} in the export"
        elif (
            at := next((i for i, pair in enumerate(zip(theirs, ours)) if pair[0] != pair[1]), None)
        ) is not None:
            yield from _differences(f"{field}[{at}]", theirs[at], ours[at])
    elif theirs != ours:
        yield f"{field} is {theirs!r} in Megatron, and {ours!r} in the export"


def _shares(weights: Sequence[float] | None) -> list[float] | None:
    return None if weights is None else list((np.array(weights, float) / np.sum(weights)).tolist())


def check_cache(config: Any, sizes: Sequence[int | None], folder: Path | None = None) -> list[str]:
    """Says, before Megatron starts, each setting that differs from the exported cache's.

    It also covers settings that change the samples but not the cache's names. An empty list means
    that Megatron will find every file. `folder` defaults to `config.path_to_cache`.
    """
    with open(
        os.path.join(folder or config.path_to_cache, "corpuscat-settings.json"), "rb"
    ) as file:
        ours = json.load(file)
    found = list(
        _differences(
            "tokenizer", json.loads(tokenizer_identity(config.tokenizer)), ours.pop("tokenizer")
        )
    )
    splits = ours.pop("splits")
    del ours["snapshot_id"]
    for field, value in ours.items():
        found += _differences(field, getattr(config, field, value), value)
    for number, name in enumerate(_SPLITS):
        if config.blend_per_split:
            blend = config.blend_per_split[number]
        else:
            blend = config.blend if config.split_matrix[number] else None
        if blend is None:
            continue
        if name not in splits:
            found.append(f"Megatron has a {name} split, and the export has none")
            continue
        found += _differences(f"{name}.dataset_path", list(blend[0]), splits[name]["prefixes"])
        found += _differences(
            f"{name}.weights", _shares(blend[1]), _shares(splits[name].get("weights"))
        )
        found += _differences(f"{name}.num_samples", sizes[number], splits[name]["size"])
    return found
