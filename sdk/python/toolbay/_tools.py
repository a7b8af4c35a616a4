"""The `@tool` decorator, and the tools that it has registered."""

import importlib
import inspect
import json
import re
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack, overload

from toolbay._types import Field, InvalidArguments, Shape, object_of, shape_of, to_json

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Media:
    """An image, a sound or a file that goes with the output."""

    mime_type: str
    data: bytes
    uri: str | None = None


@dataclass(frozen=True)
class Output:
    """Return this in place of a bare value to add remarks for the model, or media."""

    data: Any
    messages: Sequence[str] = ()
    media: Sequence[Media] = ()


class Options(TypedDict, total=False):
    """Keys of a manifest's `tools` entry. They win over what is read from the function."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    examples: list[dict[str, Any]]
    read_only: bool
    destructive: bool
    concurrency_safe: bool
    risk_level: Literal["low", "medium", "high"]
    requires_approval: bool
    roles: list[str]
    deferred: bool
    search_hints: list[str]
    limits: dict[str, Any]


class _Tool(NamedTuple):
    definition: dict[str, Any]
    function: Callable[..., Any]
    parameters: Shape


_registry: dict[str, _Tool] = {}


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Registers a function as a tool, and gives it back unchanged."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"@tool has no option {unknown[0]}; it has {known}")

    def register(function: Function) -> Function:
        name = options.get("name", function.__name__)
        if name in _registry:
            raise ValueError(f"two tools are named {name}; give one @tool(name=...)")
        try:
            _registry[name] = _read(function, options)
        except TypeError as error:
            raise TypeError(f"{function.__name__} cannot be a tool: {error}") from None
        return function

    return register if function is None else register(function)


def describe() -> str:
    """The registered tools, as the JSON of a manifest's `tools`."""
    return to_json([entry.definition for entry in _registry.values()])


def run(name: str, arguments: str) -> Output:
    """Runs a tool on JSON arguments."""
    if name not in _registry:
        raise LookupError(f"this component has no tool {name}; it has {', '.join(_registry)}")
    entry = _registry[name]
    try:
        parsed = json.loads(arguments)
    except ValueError as error:
        raise InvalidArguments(f"the arguments are not JSON: {error}") from None
    result = entry.function(**entry.parameters.decode(parsed))
    if inspect.iscoroutine(result):
        # Most tools have no use for asyncio, which is large.
        import asyncio

        result = asyncio.run(result)
    return result if isinstance(result, Output) else Output(result)


def message_of(error: BaseException) -> str:
    """An exception's own message, with its type only where that alone would say too little."""
    # A group, such as an `asyncio.TaskGroup` raises, says only how many errors it holds.
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(message_of, error.exceptions))
    if not str(error) or isinstance(error, KeyError | SystemExit):
        return repr(error)
    return str(error)


def _read(function: Callable[..., Any], options: Options) -> _Tool:
    if inspect.iscoroutinefunction(function):
        # Loading asyncio while the component is built saves each call from doing so.
        importlib.import_module("asyncio")
    hints = typing.get_type_hints(function, include_extras=True)
    description, notes = _split_docstring(inspect.getdoc(function) or "")

    fields = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the parameter {parameter} cannot be passed by its name")
        if name not in hints:
            raise TypeError(f"the parameter {name} needs a type hint")
        required = parameter.default is parameter.empty
        default = None if required else parameter.default
        fields[name] = Field(shape_of(hints[name]), required, default, notes.get(name))
    parameters = object_of(fields, dict)

    definition: dict[str, Any] = {"name": function.__name__, "input_schema": parameters.schema}
    if description:
        definition["description"] = description
    returns = hints.get("return", Any)
    is_wrapped = Output in (returns, *typing.get_args(returns))
    if not is_wrapped and (schema := shape_of(returns).schema):
        definition["output_schema"] = schema
    return _Tool({**definition, **options}, function, parameters)


_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ARGS_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:", re.MULTILINE)


def _split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Gives the text without its `Args:` section, and that section's note on each parameter."""
    section = _ARGS_SECTION.search(docstring)
    if not section:
        return docstring, {}
    _, *parts = _ARGS_ENTRY.split(inspect.cleandoc("\n" + section[1]))
    notes = {
        name: " ".join(note.split()) for name, note in zip(parts[::2], parts[1::2], strict=True)
    }
    return docstring.replace(section[0], "").strip(), notes
