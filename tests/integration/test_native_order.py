"""Every sample against the plain model, and the promises that follow from the order."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import corpuscat
from support import cli, model, peer
from support.shards import (
    TYPE_CODES,
    random_documents,
    write_index,
    write_random,
    write_shard,
    write_sparse,
)


def assert_equals_model(path, split, expected):
    dataset = corpuscat.open(path)[split]
    assert len(dataset) == len(expected) > 0
    assert dataset.corpus_index.tolist() == [sample[0] for sample in expected]
    assert dataset.corpus_sample.tolist() == [sample[1] for sample in expected]
    contents = [sample[2:] for sample in expected]
    samples = map(dataset.sample, range(len(dataset)))
    assert [(s.boundaries.tolist(), s.tokens.tolist()) for s in samples] == contents
    assert cli.read_in_cpp(path, split) == contents


def test_shards_from_megatrons_own_writer():
    rng = np.random.default_rng(0)
    corpora = {"even": [], "odd": []}
    for number, dtype in enumerate(TYPE_CODES):
        name = list(corpora)[number % 2]
        documents = random_documents(rng, 120, dtype)
        prefix = Path("data", name, dtype)
        corpora[name].append(
            peer.write_shard(prefix, documents, np.dtype(dtype).type, 1 + number % 3)
        )
    cli.build(
        "out.h5", "--data", "data", "--seq-len", 32, "--samples", 1500, "--split", "8,1,1", ranks=2
    )
    for split, count in ("train", 1500), ("valid", None), ("test", None):
        expected = model.samples(corpora, 32, count=count, shares=(8, 1, 1), split=split)
        assert_equals_model("out.h5", split, expected)


@pytest.mark.parametrize("seed", range(12))
def test_drawn_recipes(seed):
    rng = np.random.default_rng(seed)
    corpora = {
        f"c{c}": [
            write_random(f"c{c}/s{s}", rng, rng.integers(40, 90), rng.choice(list(TYPE_CODES)))
            for s in range(rng.integers(1, 4))
        ]
        for c in range(rng.integers(1, 6))
    }
    weights = [1, *rng.integers(0, 4, len(corpora) - 1).tolist()] if seed % 2 else None
    count = int(rng.integers(1, 900)) if seed % 3 else None
    seq_len = int(rng.choice([1, 2, 17, 64]))
    shares = [(1, 0, 0), (2, 1, 0), (1, 0, 1)][seed // 4]
    lines = [
        f"  {name}: {{path: {name}{f', weight: {weights[c]}' if weights else ''}}}"
        for c, name in enumerate(corpora)
    ]
    Path("r.yaml").write_text(
        "\n".join([f"seed: {seed}", f"split: {list(shares)}", "corpora:", *lines])
    )
    cli.build("out.h5", "r.yaml", "--seq-len", seq_len, *(["--samples", count] if count else []))
    assert list(corpuscat.open("out.h5")) == [s for s, share in zip(model.SPLITS, shares) if share]
    for split in corpuscat.open("out.h5"):
        size = count if split == "train" else None
        assert_equals_model(
            "out.h5", split, model.samples(corpora, seq_len, weights, size, seed, shares, split)
        )


def test_a_shard_with_gaps_and_shared_bytes():
    write_random("data/a/plain", 1)
    write_index("data/a/odd", [5, 0, 30, 7, 30], "i4", offsets=[401, 0, 8, 200, 8])
    Path("data/a/odd.bin").write_bytes(np.random.default_rng(2).bytes(500))
    write_shard("data/a/none", [])
    cli.build("out.h5", "--data", "data", "--seq-len", 8, "--samples", 400, ranks=3)
    prefixes = ["data/a/plain", "data/a/odd", "data/a/none"]
    assert_equals_model("out.h5", "train", model.samples({"a": prefixes}, 8, count=400))


def test_windows_of_a_million_samples():
    write_sparse("data/a/x", [1000] * 2500)
    cli.build("out.h5", "--data", "data", "--seq-len", 1, "--samples", "3.7M")
    shuffle = corpuscat.open("out.h5").array("splits/train/0/shuffle")
    key = model.stream_key(1234, "train", "a")
    for sample in [*range(0, 3_700_000, 9973), 2**20 - 1, 2**20, 2_499_999, 2_500_000]:
        assert shuffle[sample] == model.row_of(key, 2_500_000, 1, sample)


@pytest.mark.parametrize("order", ["native", "megatron"])
def test_the_same_bytes_whatever_runs_it(order):
    rng = np.random.default_rng(3)
    for name, count in ("big/0", 300_000), ("big/1", 150_000), ("small/0", 4000), ("tiny/0", 900):
        write_sparse(f"data/{name}", rng.integers(0, 200, count))
    words = [
        "--data",
        "data",
        "--seq-len",
        128,
        "--samples",
        500_000,
        "--split",
        "90,7,3",
        "--order",
        order,
    ]
    expected = cli.build("alone.h5", *words).read_bytes()
    for ranks, threads in (1, 1), (2, 3), (3, 1), (5, 2), (None, 7):
        assert (
            cli.build("out.h5", *words, "--threads", threads, ranks=ranks).read_bytes() == expected
        )
    os.mkdir("scratch")
    result = cli.run(
        "build", "-o", "out.h5", *words, "--memory", "600K", "--scratch", "scratch", ranks=2
    )
    assert "spilled" in result.stderr
    assert Path("out.h5").read_bytes() == expected
    assert os.listdir("scratch") == []


def tokens_of(dataset):
    return [sample.tolist() for sample in dataset]


def test_a_longer_run_starts_with_the_shorter(corpora):
    words = ["--data", "data", "--seq-len", 16]
    short = tokens_of(corpuscat.open(cli.build("a.h5", *words, "--samples", 700))["train"])
    longer = tokens_of(corpuscat.open(cli.build("b.h5", *words, "--tokens", "80K"))["train"])
    assert len(longer) == 5000
    assert longer[:700] == short


def test_changing_one_corpus_leaves_the_others_alone(corpora):
    words = ["--data", "data", "--seq-len", 16, "--samples", 2000]
    before = corpuscat.open(cli.build("a.h5", *words))["train"]
    write_random("data/code/new", 99, 200)
    after = tokens_of(corpuscat.open(cli.build("b.h5", *words))["train"].corpus("web"))
    assert len(after) > 300
    assert tokens_of(before.corpus("web"))[: len(after)] == after


def test_no_token_returns_before_its_epoch_ends():
    write_shard("data/a/x", np.array_split(np.arange(1003), 90))
    train = corpuscat.open(
        cli.build("out.h5", "--data", "data", "--seq-len", 10, "--samples", 450)
    )["train"]
    seen = Counter(dict.fromkeys(range(1003), 0))
    for sample in train:
        seen.update(sample[:-1].tolist())
        assert max(seen.values()) - min(seen.values()) <= 1
    assert min(seen.values()) == 4


def test_documents_stay_in_their_split():
    def valid_tokens(*words):
        cli.build("out.h5", "--seq-len", 1, "--split", "3,1", *words)
        return {int(t) for sample in corpuscat.open("out.h5")["valid"] for t in sample if t < 400}

    write_shard("data/a/x", [[number] * 2 for number in range(400)])
    before = valid_tokens("--data", "data")
    os.renames("data/a", "moved/b")
    write_shard("moved/b/a new one", [[1000] * 3] * 50)
    assert valid_tokens("--data", "moved", "--seed", 7) == before
    assert 70 < len(before) < 130


@pytest.mark.parametrize(
    ("weights", "counts"),
    [
        ((0.001, 0.999), [10, 9990]),
        ((1e-12, 1, 2**0.5), [0, 4142, 5858]),
        ((0, 1), [0, 10_000]),
        ((0, 1, 1), [0, 5000, 5000]),
    ],
)
def test_extreme_weights(weights, counts):
    words = [
        word for d, weight in enumerate(weights) for word in (weight, write_random(f"s{d}", d))
    ]
    cli.build("out.h5", "--data-path", *words, "--seq-len", 8, "--samples", 10_000)
    assert [
        corpus["samples"] for corpus in cli.info("out.h5")["splits"]["train"]["corpora"]
    ] == counts
    assert len(corpuscat.open("out.h5")["train"].corpus("s0")) == counts[0]


@pytest.mark.parametrize("count", [300, 40_000])
def test_many_corpora(count):
    for number in range(count):
        write_shard(f"d/{number // 1000}/s{number}", [[number] * 5, [number] * 4])
    weights = 1 + np.arange(count) % 7
    Path("list").write_text("".join(f"{w} d/{n // 1000}/s{n}\n" for n, w in enumerate(weights)))
    cli.build(
        "out.h5", "--data-list", "list", "--seq-len", 4, "--samples", 2 * weights.sum(), ranks=2
    )
    train = corpuscat.open("out.h5")["train"]
    assert np.array_equal(np.bincount(train.corpus_index), 2 * weights)
    for index in range(0, len(train), 101):
        assert train[index].tolist() == [train.corpus_index[index]] * 5


def test_the_blend_is_megatrons():
    weights = np.random.default_rng(5).lognormal(0, 2, 200)
    Path("list").write_text(
        "".join(f"{float(w)!r} {write_random(f's{d}', d)}\n" for d, w in enumerate(weights))
    )
    cli.build("out.h5", "--data-list", "list", "--seq-len", 8, "--samples", 300_000, ranks=3)
    sources, samples = np.zeros(300_000, np.int16), np.zeros(300_000, np.int64)
    peer.helpers.build_blending_indices(
        sources, samples, weights / weights.sum(), 200, 300_000, False
    )
    train = corpuscat.open("out.h5")["train"]
    assert np.array_equal(train.corpus_index, sources)
    assert np.array_equal(train.corpus_sample, samples)


def test_named_validation_sets(corpora):
    Path("r.yaml").write_text(
        "seq_len: 16\ncorpora: {web: data/web}\n"
        "validation:\n  books: data/books\n  mixed:\n    samples: 50\n"
        "    corpora: {code: {path: data/code, weight: 3}, books: {path: data/books, weight: 1}}\n"
    )
    assert list(corpuscat.open(cli.build("out.h5", "r.yaml"))) == ["train", "books", "mixed"]
    assert_equals_model(
        "out.h5", "books", model.samples({"books": corpora["books"]}, 16, split="books")
    )
    mixed = {name: corpora[name] for name in ("code", "books")}
    assert_equals_model("out.h5", "mixed", model.samples(mixed, 16, [3, 1], 50, split="mixed"))
    assert cli.info("out.h5")["files"] == 8
