"""Fits well-known libraries to the sandbox, which has no sockets, threads or system files.

Each `for_*` module has an `install` function that patches one library. It runs right after that
library is first imported, so a project pays only for the libraries that it uses.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_LIBRARIES = {
    "asyncio",
    "http.client",
    "httpx",
    "requests",
    "urllib.request",
    "urllib3",
    "zoneinfo",
}


def install() -> None:
    """Starts watching imports. Call this before any of the libraries is loaded."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Lets the other finders locate a library, and wraps the loader that they give."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LIBRARIES:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is None:
                continue
            # Each library is a package or lies in one, so a lone `requests.py` is the project's.
            if spec.parent and spec.loader is not None:
                spec.loader = _AdaptingLoader(spec, spec.loader)
            return spec
        return None


class _AdaptingLoader(Loader):
    def __init__(self, spec: ModuleSpec, loader: Loader) -> None:
        self._spec = spec
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        # The library must see its real loader, since that is how it reads its own files.
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)

        # Python binds a submodule to its package only later, and the adapter needs it now.
        package, _, submodule = self._spec.name.rpartition(".")
        if package:
            setattr(sys.modules[package], submodule, module)
        adapter = "for_" + self._spec.name.replace(".", "_")
        importlib.import_module(f"{__name__}.{adapter}").install()
