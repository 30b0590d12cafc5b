import os

import pytest

from support.shards import write_random

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

TREE = {
    "books": {"a": "u1", "b/deep/c": "i8"},
    "code": {"part 1": "i4", "part-2": "i2", "z": "i1"},
    "web": {"2024/00": "u2", "2024/01": "u2", "2025/00": "i4"},
}


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="draw many more random cases")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpora(tmp_path):
    """The tree ./data, of every token type. Maps each corpus to its prefixes."""
    seeds = iter(range(100))
    return {
        corpus: [
            write_random(tmp_path / "data" / corpus / name, next(seeds), 90, dtype)
            for name, dtype in shards.items()
        ]
        for corpus, shards in TREE.items()
    }
