"""Keeps the source of modules that are not loaded yet, so that a call can still import them.

A component is a snapshot of the interpreter's memory, and none of Python's files go with it. Code
imports modules in ways that no scan can foresee: a codec is found by a name that the caller gives,
and `datetime` imports `_strptime` from C. So the sources are compressed into the snapshot. They
cost a call nothing until it imports one.
"""

import dataclasses
import importlib.util
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import NoReturn

# These need a screen, a terminal, processes or a C library that the component does not have.
_UNUSABLE = {"ctypes", "curses", "ensurepip", "idlelib", "ssl", "tkinter", "turtle"}
# These are large, and only demonstrations, interactive help or doubles of modules written in C.
_UNNEEDED = {"_pydatetime", "_pydecimal", "pydoc_data", "turtledemo"}
# A package may name the toolchain in its own tooling, but a tool has no use for it.
_TOOLCHAIN = {"componentize_py", "pip", "setuptools"}

# This also matches some lines of prose, which is harmless, and it is much faster than parsing.
_IMPORT_STATEMENT = re.compile(rb"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)


class Archive:
    """Compressed sources by their paths, and the import system's finder for them."""

    def __init__(self) -> None:
        self._sources: dict[str, bytes] = {}
        self._folders: set[str] = set()

    def add(self, path: str, source: bytes) -> None:
        self._sources[path] = zlib.compress(source)
        folder = os.path.dirname(path)
        while folder not in self._folders:
            self._folders.add(folder)
            folder = os.path.dirname(folder)

    def install(self) -> None:
        """Puts the archive ahead of the finder that looks for files."""
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        last_part = name.rpartition(".")[2]
        stems = [os.path.join(folder, last_part) for folder in path or sys.path]
        for stem in stems:
            for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
                if file in self._sources:
                    loader = _Loader(name, file, self._sources[file])
                    return importlib.util.spec_from_file_location(name, file, loader=loader)

        # A folder without an `__init__.py` is a namespace package.
        if folders := [stem for stem in stems if stem in self._folders]:
            spec = ModuleSpec(name, loader=None)
            spec.submodule_search_locations = folders
            return spec
        return None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, compressed: bytes) -> None:
        super().__init__(name, path)
        self._compressed = compressed

    def get_data(self, path: str) -> bytes:
        if path == self.path:
            return zlib.decompress(self._compressed)
        return super().get_data(path)

    def path_stats(self, path: str) -> NoReturn:
        # This is how a loader says that it has no cache of bytecode.
        raise OSError(f"{path} is in the archive")


def reachable_names(modules: Iterable[str]) -> set[str]:
    """The top-level names of these modules, and of all that their import statements lead to.

    The import statements of the standard library and of the SDK are not followed. The former is
    kept whole, and the latter names packages that the project may not use.
    """
    names = {name.partition(".")[0] for name in modules}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name in sys.stdlib_module_names or name == "toolbay":
            continue
        for path in _source_files(name):
            imported = {match.decode() for match in _IMPORT_STATEMENT.findall(_read(path))}
            new_names = imported - names - _TOOLCHAIN
            names |= new_names
            pending += new_names
    return names


def collect(names: set[str]) -> Archive:
    """Archives what is not loaded of these top-level modules and packages."""
    loaded = {file_of(module) for module in list(sys.modules.values())}
    archive = Archive()
    for name in sorted(names):
        for path in _source_files(name):
            if path not in loaded:
                archive.add(path, _read(path))
    return archive


def standard_names() -> set[str]:
    """The top-level names of the standard library that are worth keeping."""
    # `sysconfig` reads its data from a module that is named after the platform.
    library = os.listdir(os.path.dirname(dataclasses.__file__))
    data = {file.removesuffix(".py") for file in library if file.startswith("_sysconfigdata")}
    return (set(sys.stdlib_module_names) | data) - _UNUSABLE - _UNNEEDED


def file_of(module: object) -> str | None:
    """The file that an entry of `sys.modules` was loaded from."""
    # Some packages put proxies in `sys.modules` that import something when an attribute is read.
    try:
        file = object.__getattribute__(module, "__file__")
    except AttributeError:
        return None
    return file if isinstance(file, str) else None


def _source_files(name: str) -> Iterator[str]:
    """The Python files of a top-level module or package. There are none if it is not installed."""
    spec = PathFinder.find_spec(name)
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        if spec.origin and spec.origin.endswith(".py"):
            yield spec.origin
        return
    for location in spec.submodule_search_locations:
        for folder, _, files in os.walk(location):
            yield from (os.path.join(folder, file) for file in files if file.endswith(".py"))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
