"""Whole builds on simulated cards, under the real mpirun, and what happens when a card fails."""

import socket
import subprocess
from pathlib import Path

import pytest

from support import cli

WORDS = ["--data", "data", "--seq-len", "16", "--samples", "5000", "--split", "90,10,0"]
FALLBACK = "corpuscat: falling back to the CPU: "


def build(*words, ranks=2, fault="", rank=None):
    settings = [f"SIMULATED_FAULT={fault}", f"TMPDIR={Path.cwd()}"]
    settings += [] if rank is None else [f"SIMULATED_RANK={rank}"]
    command = ["env", *settings, cli.program("corpuscat_simulated"), "build", "-o", "out.h5"]
    return subprocess.run(
        [*cli.launcher(ranks), *command, *WORDS, *words],
        capture_output=True,
        text=True,
        timeout=100,
    )


@pytest.fixture
def expected(corpora):
    return cli.build("cpu.h5", *WORDS, "--device", "cpu").read_bytes()


@pytest.mark.parametrize(
    ("ranks", "fault", "device"),
    [(None, "", "card"), (3, "", "card with NCCL"), (3, "no-nccl", "card")],
)
def test_cards_that_pass_write_the_bytes_of_the_cpu(expected, ranks, fault, device):
    result = build(ranks=ranks, fault=fault)
    assert result.returncode == 0, result.stderr
    assert f", Simulated {device}\n" in result.stderr
    assert FALLBACK not in result.stderr
    assert Path("out.h5").read_bytes() == expected


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("absent", "no card is visible"),
        ("exclusive", "busy or unavailable"),
        ("shuffle", "the kernel 'shuffle' gave a wrong answer"),
        ("nccl-join", "ncclCommInitRank failed"),
        ("nccl-bound", "--gpus-per-node in place of --gpus-per-task"),
    ],
)
def test_a_fault_of_one_rank_sends_auto_to_the_cpu_and_ends_cuda(expected, fault, cause):
    result = build(fault=fault, rank=1)
    assert result.returncode == 0, result.stderr
    [note] = [line for line in result.stderr.splitlines() if line.startswith(FALLBACK)]
    assert f"rank 1 on {socket.gethostname()}: " in note
    assert cause in note
    assert ", CPU (" in result.stderr
    assert Path("out.h5").read_bytes() == expected

    result = build("--device", "cuda", fault=fault, rank=1)
    assert result.returncode == 1
    error = f"corpuscat: error: --device cuda: {note.removeprefix(FALLBACK)}; try --device cpu\n"
    assert result.stderr.count(error) == 1
    assert Path("out.h5").read_bytes() == expected


def test_nodes_without_cards_get_no_note(corpora):
    result = build(fault="absent")
    assert result.returncode == 0, result.stderr
    assert ", CPU (" in result.stderr
    assert FALLBACK not in result.stderr
