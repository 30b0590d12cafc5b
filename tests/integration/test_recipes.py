"""Lists, recipes and flags, as people write them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import corpuscat
from support import cli, writers
from support.shards import write_random, write_shard

LIST = '0.25 data/web/2024/00 web\n0.25 data/web/2024/01 web\n0.5 "data/code/part 1" code\n'
RECIPE = """\
seq_len: 16
samples: 300
corpora:
  - name: web
    weight: 3
    path: data/web
    exclude: ["2025"]
  - name: code
    weight: 1
    paths:
      - "data/code/part 1"
      - data/code/z
"""
EITHER = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "comments": lambda text: '# it\'s "a" comment\n' + text.replace("\n", "  # note\n"),
    "single quotes": lambda text: text.replace('"', "'"),
    "bin": lambda text: text.replace('part 1"', 'part 1.bin"'),
    "idx": lambda text: text.replace('part 1"', 'part 1.idx"'),
    "dots": lambda text: text.replace("data/", "./data/../data//"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "tab lines": lambda text: text.replace("\n", "\n\t\n"),
}
LISTS = {
    **EITHER,
    "tabs": lambda text: "\t" + text.replace("5 ", "5\t \t").replace(" web", "\tweb"),
}
RECIPES = {
    **EITHER,
    "tabs after keys": lambda text: text.replace(": ", ":\t"),
    "tab indents": lambda text: text.replace("\n  ", "\n\t"),
    "marker": lambda text: f"---\n{text}...\n",
}


@pytest.mark.parametrize("change", LISTS)
def test_list_spellings(corpora, change):
    Path("clean").write_text(LIST)
    Path("other").write_bytes(LISTS[change](LIST).encode())
    first, second = (
        cli.build(f"{name}.h5", "--data-list", name, "--seq-len", 8) for name in ("clean", "other")
    )
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("change", RECIPES)
def test_recipe_spellings(corpora, change):
    Path("clean").write_text(RECIPE)
    Path("other").write_bytes(RECIPES[change](RECIPE).encode())
    assert cli.build("a.h5", "clean").read_bytes() == cli.build("b.h5", "other").read_bytes()


def mixture(path, split="train"):
    return {c["name"]: c["samples"] for c in cli.info(path)["splits"][split]["corpora"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x/a\ny/a\nb\n", {"x/a": 25, "y/a": 25, "b": 50}),
        ("3 x/a\n1 y/a\n1 b\n", {"x/a": 60, "y/a": 20, "b": 20}),
        ("2 x/a z\n1 b other\n2 y/a z\n", {"z": 80, "other": 20}),
        ("1 x\n1 b\n2 b\n", {"x": 25, "b": 25, "b#2": 50}),
    ],
)
def test_line_forms_are_relative_to_the_list(text, expected):
    for name, documents in ("x/a", 10), ("y/a", 10), ("b", 20):
        write_shard(f"lists/{name}", [range(10)] * documents)
    Path("lists/list").write_text(text)
    result = cli.run(
        "build", "--data-list", "lists/list", "--seq-len", 4, "--samples", 100, "-o", "out.h5"
    )
    assert mixture("out.h5") == expected
    assert "proportional" not in result.stderr


def test_file_weights_far_from_their_tokens_get_a_warning():
    for name in "ab":
        write_shard(name, [range(10)] * 10)
    Path("list").write_text("9 a web\n1 b web\n")
    result = cli.run("build", "--data-list", "list", "--seq-len", 4, "-o", "out.h5")
    assert "within corpus 'web' are far from proportional" in result.stderr


def test_flags_override_the_recipe(corpora):
    Path("r.yaml").write_text(RECIPE)
    assert mixture(cli.build("out.h5", "r.yaml")) == {"web": 225, "code": 75}
    assert cli.info("out.h5")["files"] == 4
    train = corpuscat.open(
        cli.build("out.h5", "r.yaml", "--tokens", 1001, "--seq-len=10", "--data", "data")
    )["train"]
    assert (len(train), train.seq_len, train.corpus_names) == (101, 10, ["books", "code", "web"])


@pytest.mark.parametrize(
    "words", [["r.yaml", "--split", "5,1"], ["--data-list", "list", "--seq-len", 9]]
)
def test_the_stored_recipe_builds_the_same_catalog(corpora, words):
    Path("r.yaml").write_text(
        RECIPE + "validation: {b: data/books}\ntokenizer: {name: t, eod_id: 2}"
    )
    Path("list").write_text(f"{LIST}1 {write_random('$5', 1)}\n")
    first = cli.build("a.h5", *words)
    Path("again.yaml").write_text(cli.run("info", first, "--recipe").stdout)
    assert cli.build("b.h5", "again.yaml").read_bytes() == first.read_bytes()


def test_the_snapshot_id_follows_the_content_and_not_the_place(corpora):
    def snapshot(tree, *words):
        return cli.info(cli.build("out.h5", "--data", tree, "--seq-len", 8, *words))["snapshot_id"]

    shutil.copytree("data", "copy", copy_function=shutil.copy)
    first = snapshot("data")
    assert snapshot("copy") == first
    write_random("copy/books/a", 77)
    others = {
        snapshot("copy"),
        snapshot("data", "--seed", 1),
        snapshot("data", "--tokenizer", "gpt2"),
    }
    assert len(others | {first}) == 4


def test_tokenizers_are_recorded_and_must_agree(corpora):
    text = "seq_len: 8\ncorpora:\n  a: {path: data/web, tokenizer: {name: gpt2, eod_id: 50256}}\n  b: {path: data/code, tokenizer: %s}\n"
    Path("r.yaml").write_text(text % "gpt2")
    assert corpuscat.open(cli.build("out.h5", "r.yaml")).tokenizer == {
        "name": "gpt2",
        "eod_id": 50256,
    }
    Path("r.yaml").write_text(text % "llama")
    message = cli.run("build", "r.yaml", "-o", "out.h5", status=1).stderr
    assert (
        "r.yaml: line 4: different tokenizers: corpus 'b' declares the name 'llama', but corpus 'a' declares 'gpt2'"
        in message
    )


@pytest.mark.parametrize(
    "config", sorted((cli.ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name
)
def test_each_example_builds(config):
    for number, name in enumerate(
        ["web/2024/a", "code/a", "books/a", "held-out/wiki/a", "held-out/math/a"]
    ):
        write_random(f"data/{name}", number, 3000, longest=1500)
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(["en", "de", "fr"], 3000) for name in ("language", "topic")}
    writers.parquet(
        "scores/web/2024/a.parquet", columns | {"score": 5 * rng.random(3000)}, row_group_size=999
    )
    budget = [] if "phases:" in config.read_text() else ["--samples", 1000]
    cli.build(
        "out.h5",
        config,
        *budget,
        env={"DATA": os.path.abspath("data"), "SCORES": os.path.abspath("scores")},
    )
    assert len(corpuscat.open("out.h5")["train"]) >= 1000


@pytest.mark.parametrize(
    "command",
    [
        "build",
        "scan",
        "info",
        "files",
        "plan",
        "verify",
        "diff",
        "locate",
        "report",
        "merge-index",
        "export",
        "export megatron-cache",
        "export fms-counts",
        "export mosaic-index",
    ],
)
def test_every_command_has_help(command):
    assert f"corpuscat {command}" in cli.run(*command.split(), "--help").stdout
    assert command.split()[0] in cli.run("--help").stdout
