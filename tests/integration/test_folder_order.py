"""The lint that holds the source folders to their order."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import cli


@pytest.mark.parametrize(
    ("source", "header", "message"),
    [
        ("lineage/a.cpp", "formats/formats.hpp", ""),
        ("catalog/a.hpp", "formats/shard.hpp", ""),
        ("catalog/a.hpp", "formats/formats.hpp", "a.hpp:2: catalog may not include formats/"),
        ("formats/detail/a.cpp", "scan/scan.hpp", "a.cpp:2: formats may not include scan/"),
        ("index/a.cu", "storage/file.hpp", "a.cu:2: index may not include storage/"),
        ("unknown/a.cpp", "base/text.hpp", "give unknown a place in ORDER"),
    ],
)
def test_only_includes_against_the_order_are_faults(source, header, message):
    path = Path("src", source)
    path.parent.mkdir(parents=True)
    path.write_text(f'#include <string>\n#include "{header}"\n')
    command = [sys.executable, cli.ROOT / ".ci/folder_order.py", "src"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == bool(message)
    assert message in result.stderr
