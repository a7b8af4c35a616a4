"""Copies 61 MB of Rust source, from the crates that Toolbay depends on, into a new folder."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

TOTAL_BYTES = 61_000_000


def source_files() -> Iterator[tuple[Path, Path]]:
    """Each file, with its path from the folder that holds its crate."""
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]
    for package in json.loads(subprocess.check_output(command))["packages"]:
        crate = Path(package["manifest_path"]).parent
        if package["source"] is not None:
            for file in sorted(crate.rglob("*.rs")):
                yield file, file.relative_to(crate.parent)


def main(folder: Path) -> None:
    copied = 0
    for file, relative in source_files():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / relative)
        copied += file.stat().st_size
        if copied >= TOTAL_BYTES:
            return
    sys.exit("the crates have too little source")


main(Path(sys.argv[1]))
