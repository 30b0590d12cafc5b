"""Each way to install, used outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import corpuscat
from support import cli, writers

pytestmark = pytest.mark.unsanitized
RUN = "--data", "data", "--seq-len", 16
CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(trainer CXX)
find_package(corpuscat 0.1 REQUIRED)
add_executable(read_samples read_samples.cpp)
target_link_libraries(read_samples PRIVATE corpuscat::reader)
"""


def call(*words, **options):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, words)),
        env=env | options.pop("env", {}),
        capture_output=True,
        text=True,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_folder():
    return Path(cli.program("corpuscat")).parents[1]


@pytest.fixture
def expected(corpora):
    writers.parquet("data/web/more.parquet", {"tokens": writers.token_lists(0)})
    return cli.build("expected.h5", *RUN)


def assert_reader_links(prefix):
    Path("trainer").mkdir()
    Path("trainer/CMakeLists.txt").write_text(CONSUMER)
    shutil.copy(cli.ROOT / "tests/support/read_samples.cpp", "trainer")
    call("cmake", "-S", "trainer", "-B", "trainer/build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", "trainer/build")
    words = "expected.h5", "train", "map", "code"
    assert call("trainer/build/read_samples", *words) == call("read_samples", *words) != ""
    assert not any(
        name in call("ldd", "trainer/build/read_samples") for name in ("mpi", "hdf5", "cuda")
    )


@pytest.mark.parametrize("way", ["install", "tarball"])
def test_the_program(expected, tmp_path, way):
    if way == "install":
        call("cmake", "--install", build_folder(), "--prefix", prefix := tmp_path / "prefix")
    else:
        call("cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", tmp_path / "packed")
        with tarfile.open(*Path("packed").glob("corpuscat-*.tar.gz")) as archive:
            archive.extractall("unpacked")
        [prefix] = (tmp_path / "unpacked").iterdir()
    call("mpirun", "-n", 2, prefix / "bin/corpuscat", "build", *RUN, "-o", "out.h5")
    assert Path("out.h5").read_bytes() == expected.read_bytes()
    assert str(build_folder()) not in call("readelf", "-d", prefix / "bin/corpuscat")
    version = call(prefix / "bin/corpuscat", "--version")
    assert all(
        word in version
        for word in (
            corpuscat.__version__,
            "format version: 1",
            "MPI: Open MPI",
            "HDF5: 1.",
            "CUDA: ",
            "S3: yes",
        )
    )
    assert (prefix / "share/corpuscat/slurm/build-cpu.sbatch").exists()
    assert (prefix / "share/doc/corpuscat/LICENSE").exists()
    assert_reader_links(prefix)


def test_the_reader_alone(expected, tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MPI", "HDF5", "CUDAToolkit")]
    call(
        "cmake",
        "-S",
        cli.ROOT,
        "-B",
        "reader",
        "--preset",
        "reader",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O0",
        *absent,
    )
    call("cmake", "--build", "reader", "-j", os.cpu_count())
    call("cmake", "--install", "reader", "--prefix", tmp_path / "prefix")
    assert not Path("prefix/bin").exists()
    assert_reader_links(tmp_path / "prefix")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_python_package(expected, tmp_path, way):
    shutil.copytree(
        cli.ROOT, "source", ignore=shutil.ignore_patterns(".*", "build", "tests", "__pycache__")
    )
    if way == "wheel":
        call(sys.executable, "-m", "build", "source", "--outdir", "dist")
        [package] = Path("dist").glob("corpuscat-*-py3-none-any.whl")
    else:
        call(
            "sh",
            "-c",
            "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test",
            cwd="source",
        )
        package = f"git+{(tmp_path / 'source').as_uri()}"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", package)
    code = "import corpuscat; print(corpuscat.__file__, corpuscat.open('expected.h5')['train'][5].tolist())"
    output = call(sys.executable, "-c", code, env={"PYTHONPATH": str(tmp_path / "site")})
    assert (
        output
        == f"{tmp_path}/site/corpuscat/__init__.py {corpuscat.open(expected)['train'][5].tolist()}\n"
    )
    assert Path("site/corpuscat/py.typed").exists()
