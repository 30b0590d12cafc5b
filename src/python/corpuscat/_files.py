"""A catalog's documents in the order of their files."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ._catalog import Catalog
from ._documents import Format
from ._file import CatalogError
from ._prefetch import Plan, read_ahead

_CHUNK_BYTES = 4 << 20


def files_of(catalog: Catalog, corpus: str | None) -> list[int]:
    """The rows of the file table that a stream takes: each shard once, and none that is retired."""
    file = catalog._file
    if corpus is not None and corpus not in catalog.corpus_names:
        raise KeyError(f"{catalog.path} has no corpus {corpus!r}")
    first, retired = file.view("corpora/first_file"), file.optional("files/is_retired").tolist()
    if corpus is None:
        rows = [
            row for row, repeats in enumerate(file.view("files/is_repeat").tolist()) if not repeats
        ]
    else:
        number = catalog.corpus_names.index(corpus)
        rows = list(range(first[number], first[number + 1]))
    return [row for row in rows if not (retired and retired[row])]


def _lines(path: str, count: int, parts: list[Any]) -> list[str]:
    text = str(parts[0], "utf-8", "surrogateescape")
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    if "\r" in text:
        lines = [line.removesuffix("\r") for line in lines]
    if len(lines) != count:
        lines = [line for line in lines if line.strip(" \t\r")]
    if len(lines) != count:
        raise CatalogError(f"{path}: the shard has changed: its lines are not where they were")
    return lines


def _stretches(catalog: Catalog, row: int, documents: range) -> Iterator[tuple[int, Plan]]:
    """Plans for lists of neighbouring documents, each with the number of its first."""
    shards, file = catalog._shards, catalog._file
    if file.view("files/format")[row] != Format.JSONL:
        for document in documents:
            parts, make = shards.document(row, document)
            yield document, (parts, partial(lambda make, fetched: [make(fetched)], make))
        return
    step = max(1, _CHUNK_BYTES * len(documents) // max(shards.span(row, documents)[1], 1))
    for start in range(0, len(documents), step):
        some = documents[start : start + step]
        at, size = shards.span(row, some)
        yield (
            some.start,
            ([shards[row][0][at : at + size]], partial(_lines, shards.path(row), len(some))),
        )


def read_files(
    catalog: Catalog, rows: Sequence[int], start: int, buffer_bytes: int
) -> Iterator[tuple[int, list[Any]]]:
    """Lists of neighbouring documents from number `start` on, each with the number of its first."""
    first, excluded = (
        catalog._file.view("files/first_document"),
        catalog._file.optional("documents/excluded"),
    )

    def plans() -> Iterator[Plan]:
        for row in rows:
            low, high = max(first[row], start), first[row + 1]
            holes = excluded[bisect_left(excluded, low) : bisect_left(excluded, high)].tolist()
            for begin, end in zip([low, *(hole + 1 for hole in holes)], [*holes, high]):
                for number, (parts, make) in (
                    _stretches(catalog, row, range(begin, end)) if begin < end else ()
                ):
                    yield (
                        parts,
                        partial(
                            lambda number, make, fetched: (number, make(fetched)), number, make
                        ),
                    )

    if catalog._shards.has_remote:
        return read_ahead(plans(), buffer_bytes)
    return (make(parts) for parts, make in plans())
