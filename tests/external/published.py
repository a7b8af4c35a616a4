"""Fetching other people's packages at pinned versions, once. None is installed."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def from_pypi(name, version):
    """Gives the folder of the unpacked wheel."""
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    return _unpacked(f"pypi-{name}-{version}", [*pip, f"{name}=={version}"], "zip")


def from_npm(name, version):
    """Gives the folder of the unpacked package."""
    command = ["npm", "pack", "--silent", "--ignore-scripts", f"{name}@{version}"]
    return _unpacked(f"npm-{name.replace('/', '-')}-{version}", command, "gztar") / "package"


def _unpacked(key, download, archive_format):
    cache = Path(os.environ["TOOLBAY_TEST_CACHE"]) / "published"
    folder = cache / key
    if not folder.exists():
        cache.mkdir(exist_ok=True)
        # The folder gets its name last, so an interrupted download is never used.
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            subprocess.run(download, cwd=draft, check=True, stdout=subprocess.DEVNULL)
            [archive] = Path(draft).iterdir()
            options = {"filter": "data"} if archive_format == "gztar" else {}
            shutil.unpack_archive(archive, Path(draft) / "files", archive_format, **options)
            (Path(draft) / "files").rename(folder)
    return folder
