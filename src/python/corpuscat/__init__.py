"""Reads the catalogs that `corpuscat build` writes.

>>> train = corpuscat.open("out.h5")["train"]
>>> train[0]  # seq_len + 1 tokens
"""

from ._attributes import write_attributes
from ._catalog import Catalog, open
from ._dataset import Dataset, Sample
from ._file import CatalogError
from ._merge import merge_index

__all__ = [
    "Catalog",
    "CatalogError",
    "Dataset",
    "Sample",
    "merge_index",
    "open",
    "write_attributes",
]
__version__ = "0.1.0"
