"""Writes attribute files, which docs/attributes.md defines. It needs h5py."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._catalog import Catalog, Path
from ._file import CatalogError, Strings
from ._files import files_of

_VERSION = 1


def _column(name: str, given: ArrayLike, documents: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Returns the values, with strings as UTF-8, and which of them are missing."""
    if not name or "/" in name or name in (".", "tokens"):
        raise ValueError(f"an attribute cannot be named {name!r}")
    # NumPy would turn the numbers of a list that also has strings into strings.
    values = np.array(given, object) if isinstance(given, list | tuple) else np.asanyarray(given)
    if values.shape != (documents,):
        raise ValueError(
            f"{name} has the shape {values.shape}, but there are {documents} documents"
        )
    missing = np.ma.getmaskarray(values)
    values = np.ma.getdata(values)
    if values.dtype == object:
        missing = missing | np.array([value is None or value != value for value in values], bool)
        present = values[~missing].tolist()
        if len({isinstance(value, str) for value in present}) > 1:
            raise ValueError(f"{name} has both strings and other values")
        known = np.array(present)
        values = np.zeros(documents, known.dtype)
        values[~missing] = known
    if values.dtype.kind == "U":
        values = np.char.encode(values)
    if values.dtype.kind not in "biufS":
        raise ValueError(f"{name} must be numbers, truth values or strings, not {values.dtype}")
    return values, missing


def write_attributes(path: Path, catalog: Catalog, attributes: Mapping[str, ArrayLike]) -> None:
    """Writes an attribute file for the shards of a catalog, which may be one of `corpuscat scan`.

    Each attribute has a value for every document, excluded or not, shard after shard as
    `corpuscat files` lists them. None, NaN and the masked elements of an array are missing.
    """
    import h5py

    file, rows = catalog._file, files_of(catalog, None)
    if "location/sample" not in file:
        raise CatalogError(f"{catalog.path} has no content samples; scan its data again")
    sizes = np.diff(catalog.array("files/first_document").astype(np.int64))[rows]
    columns = {name: _column(name, given, int(sizes.sum())) for name, given in attributes.items()}
    names, roots = Strings(file, "files/path").all(), catalog.array("files/root")
    paths = [os.fsencode(os.path.join(catalog.roots[roots[row]], names[row])) for row in rows]
    draft = f"{os.fspath(path)}.{os.getpid()}.draft"
    try:
        with h5py.File(draft, "w") as out:
            out.attrs["corpuscat_attributes"] = _VERSION
            out["shards/path"] = np.array(paths)
            out["shards/fingerprint"] = catalog.array("files/fingerprint")[rows]
            out["shards/sample"] = catalog.array("location/sample")[rows]
            out["shards/first_document"] = np.concatenate([[0], np.cumsum(sizes)])
            for name, (values, missing) in columns.items():
                out[f"attributes/{name}"] = values
                if missing.any():
                    out[f"missing/{name}"] = missing.astype(np.uint8)
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
