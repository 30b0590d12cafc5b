"""`merge_index`, with the arguments of MosaicML Streaming's."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

from ._catalog import Path

Place = Path | tuple[Path, Path | None]


def _local(place: Place) -> str:
    """Of a (local, remote) pair, the local one if it exists."""
    if isinstance(place, tuple | list):
        local, remote = place
        place = local if not remote or os.path.exists(local) else remote
    return os.fspath(place).strip()


def _publish_copy(source: str, folder: Path) -> None:
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".merge", dir=folder) as draft:
        os.replace(shutil.copy(source, draft), os.path.join(folder, "index.json"))


def _merge(partitions: Sequence[Place] | None, out: Place) -> None:
    program = shutil.which(os.environ.get("CORPUSCAT", "corpuscat"))
    if program is None:
        raise FileNotFoundError(
            "merge_index runs the corpuscat program: put it on the PATH, or name it in CORPUSCAT"
        )
    local, remote = out if isinstance(out, tuple) else (out, None)
    if remote and "://" in os.fspath(remote):
        raise ValueError(f"{remote} is a URL; only paths on a file system are supported")
    words = (
        ["--", local]
        if partitions is None
        else [f"--out={os.fspath(local)}", "--list", "/dev/stdin"]
    )
    lines = "".join(f"{_local(place)}\n" for place in partitions or [])
    # The caller may be one rank of an MPI job, and its child must not try to join that job.
    launcher = "OMPI_", "PMI", "PALS_", "SLURM_STEP_"
    env = {name: value for name, value in os.environ.items() if not name.startswith(launcher)}
    result = subprocess.run(
        [program, "merge-index", *words], input=os.fsencode(lines), capture_output=True, env=env
    )
    if result.returncode != 0:
        raise ValueError(result.stderr.decode(errors="replace").strip())
    if remote:
        _publish_copy(os.path.join(local, "index.json"), remote)


def _from_root(out: Place, keep_local: bool = True, download_timeout: float = 60) -> None:
    _merge(None, out)


def _from_list(
    index_file_urls: Sequence[Place],
    out: Place,
    keep_local: bool = True,
    download_timeout: float = 60,
) -> None:
    _merge(index_file_urls, out)


def merge_index(*args: Any, **kwargs: Any) -> None:
    """Writes `out`/index.json from MosaicML partitions.

        merge_index(out, keep_local=True, download_timeout=60)
        merge_index(index_file_urls, out, keep_local=True, download_timeout=60)

    The first form takes every partition below `out`. The second takes a list of index files or
    their folders. Nothing is ever downloaded or deleted, so the last two arguments have no effect.

    Raises:
        ValueError: with each bad partition. An index that was there is left as it was.
    """
    is_list = "index_file_urls" in kwargs or (args and isinstance(args[0], list))
    _from_list(*args, **kwargs) if is_list else _from_root(*args, **kwargs)
