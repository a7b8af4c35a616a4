"""What the build does so that a call can import. The sandbox itself is in the external tests."""

import importlib
import importlib.util
import inspect
import shutil
import sys
import textwrap

import pytest

from toolbay import _adapters, _archive
from toolbay._preload import preload

# This module of the standard library exists on only one of the two kinds of system.
ABSENT = "fcntl" if sys.platform == "win32" else "winreg"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a project's files and imports its `main`. The imports are undone afterwards."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    loaded_before = set(sys.modules)

    def write(files):
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        importlib.import_module("main")
        return folder

    yield write
    for name in set(sys.modules) - loaded_before:
        del sys.modules[name]


def test_imports_inside_functions_are_followed_through_the_project(project):
    folder = project(
        {
            "main.py": "def run():\n    from shapes import circle",
            "shapes/__init__.py": "",
            "shapes/circle.py": "async def area():\n    from . import units",
            "shapes/units.py": "def scale():\n    import colorsys",
        }
    )
    assert "colorsys" not in sys.modules
    preload(str(folder))
    assert "colorsys" in sys.modules


@pytest.mark.parametrize(
    "body",
    [
        f"import {ABSENT}",
        f"from {ABSENT} import anything",
        f"if wanted: import {ABSENT}",
        f"try: import {ABSENT}\n    except KeyError: pass",
    ],
)
def test_a_missing_standard_module_is_reported_with_its_line(project, body):
    folder = project({"main.py": f"def run(wanted):\n    {body}"})
    with pytest.raises(ImportError, match=f"main.py, line 2: `{ABSENT}` cannot be imported"):
        preload(str(folder))


@pytest.mark.parametrize(
    "body",
    [
        f"try: import {ABSENT}\n    except (OSError, ImportError): pass",
        f"with contextlib.suppress(ImportError): import {ABSENT}",
        f"if sys.platform == 'other': import {ABSENT}",
        "import a_package_for_development",
    ],
)
def test_an_import_that_may_be_missing_does_not_stop_the_others(project, body):
    folder = project({"main.py": f"def run():\n    {body}\n    import helper", "helper.py": ""})
    preload(str(folder))
    assert "helper" in sys.modules


def test_zoneinfo_without_its_data_names_the_remedy(project, monkeypatch):
    folder = project({"main.py": "from zoneinfo import ZoneInfo"})
    monkeypatch.setitem(sys.modules, "tzdata", None)
    with pytest.raises(ImportError, match=r"add a line `tzdata` to requirements\.txt"):
        preload(str(folder))


def test_a_file_of_the_project_is_not_mistaken_for_a_library(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "requests", raising=False)
    _adapters.install()
    project({"main.py": "import requests", "requests.py": "PENDING = 3"})
    assert sys.modules["requests"].PENDING == 3


def test_archived_modules_are_imported_after_their_files_are_gone(project):
    folder = project(
        {
            "main.py": "import shapes",
            "shapes/__init__.py": "def load():\n    import units",
            "shapes/flat/circle.py": "from units import METRE\ndef size():\n    return METRE",
            "units.py": "METRE = 100",
            "unrelated.py": "",
        }
    )
    names = _archive.reachable_names(["main"])
    assert names == {"main", "shapes", "units"}
    _archive.collect(names).install()
    shutil.rmtree(folder)

    circle = importlib.import_module("shapes.flat.circle")
    assert circle.size() == 100
    assert "return METRE" in inspect.getsource(circle.size)
    assert importlib.util.find_spec("shapes.square") is None
