"""Loads, at build time, the modules that the project imports inside its functions.

A call could import them from the archive, but it would compile them anew each time. Loading them
now also shows at once if one is a part of the standard library that the sandbox lacks.
"""

import ast
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from toolbay._archive import file_of

# Methods that import a large module the first time that they are called.
_IMPORTED_BY_METHOD = {"strptime": "_strptime"}

# These are looked for in the `if`, `except` and `with` lines around an import.
_PLATFORM_TEST = re.compile(r"platform|os\.name|version_info|TYPE_CHECKING")
_CATCHES_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")


class _Import(NamedTuple):
    module: str
    # What a `from` statement takes from the module. Each may be a submodule.
    names: list[str]
    line: int
    # Whether the code around the statement is prepared for the module to be missing.
    is_optional: bool


def preload(project_folder: str) -> None:
    """Loads what the functions in the project's loaded modules import."""
    scanned: set[str] = set()
    # Loading may bring in more of the project's modules.
    while pending := _project_modules(project_folder, skipping=scanned):
        for path, module in pending.items():
            scanned.add(path)
            with open(path, "rb") as file:
                tree = ast.parse(file.read(), path)
            _require_time_zones(tree)
            for statement in _imports(tree, in_function=False, is_optional=False):
                _load(statement, module.__package__, os.path.relpath(path, project_folder))


def _project_modules(project_folder: str, skipping: set[str]) -> dict[str, ModuleType]:
    modules = {}
    for name, module in list(sys.modules.items()):
        path = file_of(module) or ""
        is_in_project = path.startswith(project_folder + os.sep) and path.endswith(".py")
        is_sdk = name.partition(".")[0] == "toolbay"
        if is_in_project and not is_sdk and path not in skipping:
            modules[path] = module
    return modules


def _require_time_zones(tree: ast.Module) -> None:
    """Fails the build if a file imports `zoneinfo` and no zone could be found during a call."""
    imports = _imports(tree, in_function=True, is_optional=False)
    is_needed = any(each.module == "zoneinfo" and not each.is_optional for each in imports)
    if is_needed and importlib.util.find_spec("tzdata") is None:
        raise ImportError(
            "`zoneinfo` needs the time zones: add a line `tzdata` to requirements.txt"
        )


def _imports(node: ast.AST, in_function: bool, is_optional: bool) -> Iterator[_Import]:
    """The imports that a call may run. Those at the top of a file have had their turn."""
    if in_function:
        match node:
            case ast.Import():
                for alias in node.names:
                    yield _Import(alias.name, [], node.lineno, is_optional)
            case ast.ImportFrom():
                module = "." * node.level + (node.module or "")
                names = [alias.name for alias in node.names]
                yield _Import(module, names, node.lineno, is_optional)
            case ast.Attribute() if node.attr in _IMPORTED_BY_METHOD:
                yield _Import(_IMPORTED_BY_METHOD[node.attr], [], node.lineno, is_optional)

    in_function = in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    is_optional = is_optional or _is_guard(node)
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, in_function, is_optional)


def _is_guard(node: ast.AST) -> bool:
    """Whether the imports within this statement may fail, or are meant for another platform."""
    match node:
        case ast.If():
            return bool(_PLATFORM_TEST.search(ast.unparse(node.test)))
        case ast.Try():
            return any(_catches_import_error(handler.type) for handler in node.handlers)
        case ast.With():
            return any(_catches_import_error(item.context_expr) for item in node.items)
    return False


def _catches_import_error(caught: ast.expr | None) -> bool:
    return caught is None or bool(_CATCHES_IMPORT_ERROR.search(ast.unparse(caught)))


def _load(statement: _Import, package: str | None, file: str) -> None:
    try:
        name = importlib.util.resolve_name(statement.module, package)
        importlib.__import__(name, fromlist=statement.names)
    except Exception as error:  # noqa: BLE001 - a module may raise anything as it loads.
        # Any other module may belong to a function that no tool calls, or may load only in a call.
        is_standard = statement.module.partition(".")[0] in sys.stdlib_module_names
        if is_standard and not statement.is_optional:
            raise ImportError(
                f"{file}, line {statement.line}: `{statement.module}` cannot be imported in the "
                f"sandbox ({error}). Remove the import, or catch ImportError around it."
            ) from None
