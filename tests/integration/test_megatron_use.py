"""The two ways into a Megatron job: the exported cache, and the dataset provider."""

import argparse
import json
import os
import pickle
import re
import shlex
from pathlib import Path

import pytest
import torch

import corpuscat
from corpuscat import megatron
from support import cli, peer
from support.megatron_case import Case, assert_same_item, folder_state, fresh_item
from support.shards import write_random


@pytest.fixture
def case():
    blend = ([str(write_random(f"data/{name}", ord(name), 300)) for name in "ab"], [0.3, 0.7])
    made = Case([500, 40, 20], {"blend": blend, "split": "8,1,1", "sequence_length": 16})
    cli.build("out.h5", *made.flags())
    return made


def settings_from(line):
    """Reads printed flags as Megatron's training script does."""
    from megatron.core.datasets.utils import get_blend_from_list

    parser = argparse.ArgumentParser()
    for name in "data-path", "train-data-path", "valid-data-path", "test-data-path":
        parser.add_argument(f"--{name}", nargs="*")
    for name in (
        "split",
        "data-args-path",
        "per-split-data-args-path",
        "data-cache-path",
        "per-dataset-sequences-path",
    ):
        parser.add_argument(f"--{name}")
    for name, kind in ("seq-length", int), ("seed", int), ("mid-level-dataset-surplus", float):
        parser.add_argument(f"--{name}", type=kind)
    parser.add_argument("--dataloader-fast-cache-load", action="store_true")
    flags = parser.parse_args(shlex.split(line))
    shared = (
        Path(flags.data_args_path).read_text().split() if flags.data_args_path else flags.data_path
    )
    apart = [flags.train_data_path, flags.valid_data_path, flags.test_data_path]
    if flags.per_split_data_args_path:
        apart = [
            text and text.split()
            for text in json.loads(Path(flags.per_split_data_args_path).read_text()).values()
        ]
    return peer.config(
        blend=get_blend_from_list(shared),
        blend_per_split=None if shared else [get_blend_from_list(words) for words in apart],
        split=flags.split,
        sequence_length=flags.seq_length,
        random_seed=flags.seed,
        mid_level_dataset_surplus=flags.mid_level_dataset_surplus,
        path_to_cache=flags.data_cache_path,
        fast_cache_load=flags.dataloader_fast_cache_load,
        sequences_per_dataset=json.loads(Path(flags.per_dataset_sequences_path).read_text()),
    )


@pytest.mark.parametrize("per_split", [False, True])
@pytest.mark.parametrize(
    "names", [["a $b'", "caf\u00e9"], list("abcdefghijklmnopqrst")], ids=["odd", "many"]
)
def test_megatron_builds_nothing_with_the_printed_flags(per_split, names):
    blend = (
        [str(write_random(f"data/{name}", d, 200)) for d, name in enumerate(names)],
        [1.0 + d for d in range(len(names))],
    )
    data = (
        {"blend_per_split": [blend, blend, None]} if per_split else {"blend": blend, "split": "8,2"}
    )
    case = Case([800, 90, 5], {**data, "sequence_length": 16, "mid_level_dataset_surplus": 0.5})
    config = settings_from(case.export(cli.build("out.h5", *case.flags()), "my cache").stdout)
    before = folder_state("my cache")
    cached = peer.build(case.sizes, config)
    assert folder_state("my cache") == before
    for ours, theirs in zip(cached[:2], peer.build(case.sizes, case.config(path_to_cache="own"))):
        for index in range(len(theirs)):
            assert_same_item(ours[index], theirs[index])


def test_sequence_counts_are_not_offered_for_mixed_token_types():
    case = Case(
        [50, None, None],
        {
            "blend": ([str(write_random(t, 1, dtype=t)) for t in ("u2", "i4")], None),
            "split": "1",
            "sequence_length": 8,
        },
    )
    result = case.export(cli.build("out.h5", *case.flags()), "cache")
    assert "sequences-path" not in result.stdout
    assert "do not pass" in result.stderr


def export(*words, **options):
    return cli.run("export", "megatron-cache", "out.h5", "--dir", "cache", *words, **options)


def test_the_tokenizer_comes_from_any_old_cache(case):
    assert "--like" in export(status=2).stderr
    peer.build([10, 1, 1], case.config(path_to_cache="old", random_seed=1))
    export("--like", "old")
    before = folder_state("cache")
    peer.build(case.sizes, case.config(path_to_cache="cache"))
    assert folder_state("cache") == before
    assert "all 9 descriptions match" in export("--check").stdout


def test_the_identity_of_a_real_tokenizer(case):
    from megatron.core.tokenizers import MegatronTokenizer

    tokenizer = MegatronTokenizer.from_pretrained(metadata_path={"library": "null"}, vocab_size=100)
    export("--tokenizer-json", megatron.tokenizer_identity(tokenizer))
    before = folder_state("cache")
    config = case.config(path_to_cache="cache", tokenizer=tokenizer)
    theirs = peer.build(case.sizes, config)[0]
    assert folder_state("cache") == before
    assert_same_item(megatron.build_datasets("out.h5", case.sizes, config)[0][3], theirs[3])


@pytest.mark.parametrize(
    ("words", "spell"),
    [
        (["--absolute-paths"], os.path.abspath),
        (["--relative-to", "data/x"], lambda p: f"../{p[5:]}"),
    ],
)
def test_path_spellings(case, words, spell):
    case.export("out.h5", "cache", *words)
    prefixes, weights = case.settings["blend"]
    assert (
        megatron.check_cache(
            case.config(blend=([*map(spell, prefixes)], weights)), case.sizes, "cache"
        )
        == []
    )


@pytest.mark.parametrize(
    ("change", "sizes", "field"),
    [
        ({"random_seed": 1}, None, "random_seed is 1 in Megatron, and 1234 in the export"),
        ({"split": "80,10,10"}, None, "split is .80,10,10. in Megatron"),
        (
            {"blend": (["./data/a", "data/b"], [0.3, 0.7])},
            None,
            r"dataset_path\S* is ../data/a. in Megatron",
        ),
        (
            {
                "tokenizer": peer.Tokenizer(
                    unique_identifiers={"class": "tests.Tokenizer", "tokenizer_path": "x", "n": "1"}
                )
            },
            None,
            "tokenizer.tokenizer_path is .x. in Megatron",
        ),
        ({}, [600, 40, 20], r"num_samples is \d+ in Megatron"),
    ],
)
def test_the_checks_name_the_field(case, change, sizes, field):
    case.export("out.h5", "cache")
    config = case.config(path_to_cache="cache", **change)
    beforehand = megatron.check_cache(config, sizes or case.sizes)
    assert beforehand
    assert all(re.search(field, problem) for problem in beforehand)
    peer.build(sizes or case.sizes, config)
    assert re.search(field, export("--check", status=1).stderr)


def test_the_check_sees_what_the_cache_names_do_not(case):
    case.export("out.h5", "cache")
    [problem] = megatron.check_cache(
        case.config(add_extra_token_to_sequence=False), case.sizes, "cache"
    )
    assert problem.startswith("add_extra_token_to_sequence is False")


def test_native_order_cannot_be_exported(corpora):
    cli.build("out.h5", "--data", "data", "--seq-len", 8)
    assert "not in Megatron order" in export(status=1).stderr


def test_the_provider_needs_no_other_rank(case, monkeypatch):
    theirs = peer.build(case.sizes, case.config(path_to_cache="cache"))
    monkeypatch.setattr(torch.distributed, "barrier", None)
    before = sorted(Path().rglob("*"))
    provider = megatron.DatasetProvider("out.h5", case.config, lambda vp_stage=0: vp_stage == 0)
    ours = provider(case.sizes)
    assert provider.is_distributed
    assert provider(case.sizes, vp_stage=1) == [None] * 3
    assert sorted(Path().rglob("*")) == before
    assert [(len(d), d.split) for d in ours] == [(len(d), d.split) for d in theirs]
    loader = torch.utils.data.DataLoader(
        pickle.loads(pickle.dumps(ours[1])), batch_size=8, num_workers=2
    )
    for batch, expected in zip(
        loader, torch.utils.data.DataLoader(theirs[1], batch_size=8), strict=True
    ):
        assert_same_item(batch, expected)


def test_the_builder_stands_in_for_megatrons(case, monkeypatch):
    monkeypatch.setenv("CORPUSCAT_CATALOG", "one.h5")
    case.settings["blend"] = (["data/a"], None)
    cli.build("one.h5", *case.flags())
    config = case.config(path_to_cache="cache")
    ours = megatron.DatasetBuilder(peer.GPTDataset, case.sizes, lambda: True, config).build()[0]
    assert_same_item(ours[None], fresh_item(peer.build(case.sizes, config)[0], None))


def test_the_provider_in_native_order(corpora):
    samples = corpuscat.open(
        cli.build("out.h5", "--data", "data", "--seq-len", 16, "--samples", 99)
    )["train"]
    config = peer.config(sequence_length=16, tokenizer=peer.Tokenizer(pad=2**40))
    train, valid, test = megatron.build_datasets("out.h5", [99, 10, 10], config)
    assert (len(train), valid, test) == (99, None, None)
    assert train[5]["tokens"].tolist() + [train[5]["labels"][-1]] == samples[5].tolist()
    with pytest.raises(
        corpuscat.CatalogError, match="wants 100 train samples, but the catalog has 99"
    ):
        megatron.build_datasets("out.h5", [100, 0, 0], config)


@pytest.mark.parametrize(
    ("change", "sizes", "message"),
    [
        ({"sequence_length": 32}, [500, 40, 20], "sequence length is 32, but the catalog's is 16"),
        ({}, [499, 40, 20], "wants 499 train samples, but the catalog was built for 500"),
        ({}, [500, 80, 20], "build it with --valid-samples 80"),
        ({"random_seed": 5}, [500, 40, 20], "seed is 5"),
    ],
)
def test_a_trainer_that_disagrees_is_refused(case, change, sizes, message):
    with pytest.raises(corpuscat.CatalogError, match=message):
        megatron.build_datasets("out.h5", sizes, case.config(**change))
