"""The component's entry point: joins the project's `main` module to the plugin world.

componentize-py runs this module once and snapshots the interpreter, so what is
done at the top level costs a call nothing.
"""

import contextlib
import gc
import importlib
import json
import linecache
import os
import sys
import traceback

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import tools
from wit_world.imports import host

from toolbay import _adapters, _archive, _host, _preload, _tools, _wasi_http, _wasi_key_value
from toolbay._types import InvalidArguments, to_json


class _ComponentHost:
    store: _host.Store = _wasi_key_value.Store()

    def log(self, level: _host.Level, message: str) -> None:
        host.log(host.Level[level.upper()], _text(message))

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        host.progress(
            float(done),
            None if total is None else float(total),
            None if message is None else _text(message),
        )

    def context(self) -> str:
        return str(host.context())

    def call(self, tool: str, arguments: str) -> str:
        return str(host.call(_text(tool), _text(arguments)))

    def send(self, request: _host.Request, timeout: float | None) -> _host.Response:
        return _wasi_http.send(request, timeout)

    async def send_async(self, request: _host.Request, timeout: float | None) -> _host.Response:
        return await _wasi_http.send_async(request, timeout)


class Tools(exports.Tools):
    def describe(self) -> str:
        return _DESCRIPTION

    def call(self, tool: str, arguments: str) -> tools.Output:
        _host.current = _HOST
        try:
            if cwd := json.loads(host.context())["cwd"]:
                os.chdir(cwd)
            return _lower(_tools.run(tool, arguments))
        except InvalidArguments as error:
            raise Err(tools.Failure_InvalidArguments(_text(error))) from None
        except BaseException as error:  # noqa: BLE001 - `sys.exit()` too must not become a trap.
            traceback.print_exception(error)
            raise Err(tools.Failure_Failed(_text(_tools.message_of(error)))) from None
        finally:
            # The interpreter is dropped, never shut down, so nothing else would flush these.
            sys.stdout.flush()
            sys.stderr.flush()


def _lower(output: _tools.Output) -> tools.Output:
    media = [
        tools.Media(_text(each.mime_type), bytes(each.data), each.uri and _text(each.uri))
        for each in output.media
    ]
    return tools.Output(_text(to_json(output.data)), list(map(_text, output.messages)), media)


def _text(value: object) -> str:
    """The bindings trap on anything but a string, and on a lone surrogate in one."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _prepare_tracebacks(project_file: str) -> None:
    """Loads what a traceback needs, which saves a failing call from compiling it."""
    for name in ("ast", "difflib", "unicodedata", "_colorize", "_suggestions"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    # An entry without a time of modification is never checked against the file.
    lines = linecache.getlines(project_file)
    linecache.cache[project_file] = (0, None, lines, project_file)


def _load_project() -> None:
    """Imports `main`, and prepares all that its functions may import during a call."""
    _adapters.install()
    project_file = str(importlib.import_module("main").__file__)
    _prepare_tracebacks(project_file)
    _preload.preload(os.path.dirname(project_file))

    names = _archive.reachable_names(sys.modules)
    if "zoneinfo" in names:
        # A package may import this only during a call, when the zones can no longer be read.
        importlib.import_module("zoneinfo")
    _archive.collect(names | _archive.standard_names()).install()


_HOST = _ComponentHost()
_load_project()
_DESCRIPTION = _tools.describe()
if _DESCRIPTION == "[]":
    raise RuntimeError("main.py declares no tool: put @tool on a function")

# A collection writes to every object that it visits, and a call pays for each page it writes to.
gc.collect()
gc.freeze()
