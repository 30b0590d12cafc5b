"""Datasets for Megatron's `pretrain_gpt.py` and for NeMo, from one catalog. Needs PyTorch.

No rank builds anything, so there is no barrier and no cache folder.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

from ._catalog import Catalog, Path
from ._file import CatalogError
from ._megatron_check import check_cache, check_trainer, tokenizer_identity
from ._megatron_items import GPTDataset, ItemOptions

__all__ = [
    "DatasetBuilder",
    "DatasetProvider",
    "GPTDataset",
    "ItemOptions",
    "build_datasets",
    "check_cache",
    "tokenizer_identity",
]

Sizes = Sequence[int | None]
Datasets = list[GPTDataset | None]


def build_datasets(catalog: Catalog | Path, sizes: Sizes, config: Any) -> Datasets:
    """The train, valid and test datasets, with None for a split that the catalog lacks.

    Args:
        sizes: the samples that the trainer will take from each, as Megatron passes them.
        config: a `GPTDatasetConfig`, or any object with those of its fields that shape an item.
            Its data paths are not used.

    Raises:
        CatalogError: the catalog disagrees with the trainer.
    """
    if not isinstance(catalog, Catalog):
        catalog = Catalog(catalog)
    check_trainer(catalog, sizes, config)
    options = ItemOptions.from_config(config)
    return [
        GPTDataset(catalog[name], options) if name in catalog else None
        for name in ("train", "valid", "test")
    ]


class DatasetBuilder:
    """Takes the place of `BlendedMegatronDatasetBuilder`, with the same arguments.

    The catalog is `catalog`, or else the one that the variable CORPUSCAT_CATALOG names.
    """

    def __init__(
        self,
        cls: type,
        sizes: Sizes,
        is_built_on_rank: Callable[[], bool],
        config: Any,
        *,
        catalog: Catalog | Path | None = None,
    ) -> None:
        if cls.__name__ not in ("GPTDataset", "MockGPTDataset"):
            raise CatalogError(f"a catalog serves GPTDataset's items, not those of {cls.__name__}")
        if catalog is None and not (catalog := os.environ.get("CORPUSCAT_CATALOG")):
            raise CatalogError("name the catalog: pass catalog=, or set CORPUSCAT_CATALOG")
        self._arguments = catalog, sizes, config
        self._is_built_on_rank = is_built_on_rank

    def build(self) -> Datasets:
        # Every rank checks, so that none goes on to wait for one that refused.
        datasets = build_datasets(*self._arguments)
        return datasets if self._is_built_on_rank() else [None, None, None]


class DatasetProvider:
    """The `train_valid_test_datasets_provider` to hand to Megatron's `pretrain`.

    Args:
        config: makes the `GPTDatasetConfig` when Megatron calls, as its arguments exist only then.
        is_built_on_rank: called with the keywords that Megatron passes, such as `vp_stage`.
    """

    is_distributed = True  # Megatron then calls it on every rank.

    def __init__(
        self,
        catalog: Catalog | Path,
        config: Callable[[], Any],
        is_built_on_rank: Callable[..., bool] = lambda **_: True,
    ) -> None:
        self._catalog = catalog
        self._config = config
        self._is_built_on_rank = is_built_on_rank

    def __call__(self, train_val_test_num_samples: Sizes, vp_stage: int | None = None) -> Datasets:
        keywords = {} if vp_stage is None else {"vp_stage": vp_stage}
        return DatasetBuilder(
            GPTDataset,
            train_val_test_num_samples,
            lambda: self._is_built_on_rank(**keywords),
            self._config(),
            catalog=self._catalog,
        ).build()
