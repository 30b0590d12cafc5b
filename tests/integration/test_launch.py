"""The job as users start it: by sbatch, by the demo, and on a GPU."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from support import cli, slurm
from support.shards import write_random

RECIPE = "seq_len: 16\nsamples: 5000\nsplit: 8,1,1\ndata: data\n"


@pytest.fixture(scope="module")
def cluster():
    with slurm.cluster() as env:
        yield env


@pytest.mark.parametrize(
    ("script", "resources", "words"),
    [("cpu", [], []), ("gpu", ["--gpus-per-node=2"], ["--device", "auto"])],
)
def test_sbatch_gives_the_bytes_of_a_local_run(cluster, corpora, script, resources, words):
    Path("my recipe.yaml").write_text(RECIPE)
    small = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1", "--mem=1G", *resources]
    command = ["sbatch", "--wait", *small, cli.ROOT / f"slurm/build-{script}.sbatch"]
    job = subprocess.run(
        [*command, "my recipe.yaml", "-o", "out.h5", *words], env=cluster, timeout=120
    )
    [log] = [path.read_text() for path in Path().glob("corpuscat-*.log")]
    assert job.returncode == 0, log
    assert log.count("building on 2 ranks of 1 thread") == 1
    assert Path("out.h5").read_bytes() == cli.build("local.h5", "my recipe.yaml").read_bytes()


def test_a_job_near_its_time_limit_is_requeued_and_goes_on(cluster):
    for number in range(400):
        write_random(f"data/a/{number}", number)
    Path("r.yaml").write_text(RECIPE)
    Path("slow").write_text(
        f'#!/bin/sh\nexec {" ".join(cli.watched("data", "calls.log", 10_000))} corpuscat "$@"\n'
    )
    Path("slow").chmod(0o755)
    small = "--nodes=1", "--cpus-per-task=1", "--mem=1G"
    command = (
        "sbatch",
        "--wait",
        *small,
        cli.ROOT / "slurm/build-cpu.sbatch",
        "r.yaml",
        "-o",
        "out.h5",
        "--io-threads=1",
    )
    job = subprocess.Popen(command, env=cluster | {"CORPUSCAT": "./slow"})
    while len(cli.opened("calls.log")) < 200:
        assert job.poll() is None
        time.sleep(0.05)
    subprocess.run(
        ["scancel", "--batch", "--signal=USR1", "--name=corpuscat"], env=cluster, check=True
    )
    status = job.wait(200)
    [log] = [path.read_text() for path in Path().glob("corpuscat-*.log")]
    assert status == 0, log
    assert log.count("building on") == 2
    assert int(re.search(r"took (\d+) of 400 shards from an earlier scan", log)[1]) >= 80
    assert Path("out.h5").read_bytes() == cli.build("local.h5", "r.yaml").read_bytes()


def test_the_demo(demo):
    output = (demo / "output.txt").read_text()
    assert "asked  obtained" in output
    assert "Sample 0, from" in output
    corpora = cli.info(demo / "demo.h5")["splits"]["train"]["corpora"]
    assert len(corpora) >= 3
    total = sum(corpus["samples"] for corpus in corpora)
    for corpus in corpora:
        assert corpus["tokens"] > 100_000
        assert abs(corpus["samples"] - corpus["weight"] * total) < 2


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_gpu_writes_the_bytes_of_the_cpu(corpora, ranks):
    Path("r.yaml").write_text(RECIPE)
    probe = subprocess.run(
        ["corpuscat", "build", "r.yaml", "-o", "gpu.h5", "--device", "cuda"],
        capture_output=True,
        text=True,
    )
    if "no usable GPU" in probe.stderr:
        pytest.skip(probe.stderr.strip())
    on_gpu = cli.build("gpu.h5", "r.yaml", "--device", "cuda", ranks=ranks)
    assert on_gpu.read_bytes() == cli.build("cpu.h5", "r.yaml", "--device", "cpu").read_bytes()


def test_64_ranks_give_the_same_bytes(corpora):
    Path("r.yaml").write_text(RECIPE)
    assert (
        cli.build("many.h5", "r.yaml", ranks=64).read_bytes()
        == cli.build("one.h5", "r.yaml").read_bytes()
    )
