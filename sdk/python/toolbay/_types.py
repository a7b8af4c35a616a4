"""Type hints as JSON Schemas, and JSON as the values that the hints name."""

import base64
import contextlib
import dataclasses
import enum
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, Union

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class InvalidArguments(ValueError):
    """Tells the caller that its arguments are at fault, so that it can correct them."""


class Shape(NamedTuple):
    """A type's schema, and what turns JSON of that schema into the type."""

    schema: Schema
    decode: Callable[[Any], Any]


class Field(NamedTuple):
    """A parameter, or a field of a record."""

    shape: Shape
    required: bool
    default: Any = None
    description: str | None = None


def to_json(value: Any) -> str:
    return _ENCODER.encode(value)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, date):
        return value.isoformat()
    # A decimal is written as a string, since most readers of JSON would round a number.
    if isinstance(value, Decimal | PurePath):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


_ENCODER = json.JSONEncoder(
    default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")
)


def shape_of(hint: Any, within: tuple[type, ...] = ()) -> Shape:
    """`within` holds the records that enclose `hint`."""
    origin = typing.get_origin(hint) or hint
    arguments = typing.get_args(hint)

    def inner(index: int) -> Shape:
        return shape_of(arguments[index] if arguments else Any, within)

    if hint is Any or hint is object:
        return Shape({}, lambda value: value)
    if origin is Annotated:
        return _annotated(inner(0), arguments[1:])
    if origin is typing.Required or origin is typing.NotRequired:
        return inner(0)
    if origin is Union or origin is types.UnionType:
        return _union([shape_of(argument, within) for argument in arguments])
    if origin is Literal:
        return _choice(arguments)
    if hint is None or origin in _SCALARS:
        return _scalar(type(None) if hint is None else hint)
    if hint is bytes:
        return Shape({"type": "string", "contentEncoding": "base64"}, _decode_base64)
    if hint is date:
        return _iso_8601(date, "date", example="2025-01-31")
    if hint is datetime:
        return _iso_8601(datetime, "date-time", example="2025-01-31T09:30:00Z")
    if hint is Decimal:
        return Shape({"anyOf": [{"type": "string"}, {"type": "number"}]}, _decode_decimal)
    if isinstance(hint, type) and issubclass(hint, PurePath):
        return Shape({"type": "string"}, lambda value: hint(_expect(value, str, "a path")))
    if origin is tuple and arguments and arguments[-1] is not ...:
        return _tuple([shape_of(argument, within) for argument in arguments])
    if origin in (list, tuple, set, frozenset, Sequence):
        return _array(inner(0), list if origin is Sequence else origin)
    if origin in (dict, Mapping) and arguments[:1] in ((), (str,)):
        return _mapping(inner(1))
    if isinstance(hint, enum.EnumType):
        return _choice(list(hint))
    if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint):
        return _record(hint, within)
    if hasattr(hint, "__value__"):  # Made by a `type` statement.
        return shape_of(hint.__value__, within)
    raise TypeError(f"{hint!r} has no JSON form")


def object_of(fields: Mapping[str, Field], build: Callable[..., Any]) -> Shape:
    """An object with these fields and no others, which are passed to `build` by name."""
    schema: Schema = {
        "type": "object",
        "properties": {name: _property(field) for name, field in fields.items()},
        "additionalProperties": False,
    }
    if required := [name for name, field in fields.items() if field.required]:
        schema["required"] = required

    def decode(value: Any) -> Any:
        decoded = {}
        for name, item in _expect(value, dict, "an object").items():
            if name not in fields:
                raise InvalidArguments(f"{name} is not expected")
            try:
                decoded[name] = fields[name].shape.decode(item)
            except InvalidArguments as error:
                raise InvalidArguments(f"{name}: {error}") from None
        if missing := [name for name in required if name not in decoded]:
            raise InvalidArguments(f"missing {', '.join(missing)}")
        return build(**decoded)

    return Shape(schema, decode)


def _property(field: Field) -> Schema:
    schema = dict(field.shape.schema)
    if field.description:
        schema.setdefault("description", field.description)
    if field.default is not None:
        schema["default"] = json.loads(to_json(field.default))
    return schema


def _expect(value: Any, kind: type, name: str) -> Any:
    if type(value) is not kind:
        raise InvalidArguments(f"expected {name}")
    return value


def _decode_base64(value: Any) -> bytes:
    try:
        return base64.b64decode(_expect(value, str, "a string"), validate=True)
    except ValueError:
        raise InvalidArguments("expected base64") from None


def _iso_8601(kind: type[date], format_name: str, example: str) -> Shape:
    def decode(value: Any) -> date:
        try:
            return kind.fromisoformat(value)
        except (TypeError, ValueError):
            raise InvalidArguments(f"expected a {format_name} such as {example}") from None

    return Shape({"type": "string", "format": format_name}, decode)


def _decode_decimal(value: Any) -> Decimal:
    if type(value) in (str, int, float):
        with contextlib.suppress(InvalidOperation):
            # Going through the text keeps 0.1 from becoming 0.1000000000000000055.
            number = Decimal(str(value))
            if number.is_finite():
                return number
    raise InvalidArguments("expected a decimal number such as 12.50")


def _scalar(kind: type) -> Shape:
    name = _SCALARS[kind]

    def decode(value: Any) -> Any:
        # JSON has one kind of number: 2 is a fine float, and 2.0 a fine integer.
        if kind is float and type(value) is int:
            return value
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        return _expect(value, kind, name)

    return Shape({"type": name}, decode)


def _annotated(shape: Shape, notes: Sequence[Any]) -> Shape:
    schema = dict(shape.schema)
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, dict):
            schema.update(note)
    return Shape(schema, shape.decode)


def _union(shapes: Sequence[Shape]) -> Shape:
    def decode(value: Any) -> Any:
        reasons = []
        for shape in shapes:
            try:
                return shape.decode(value)
            except InvalidArguments as error:
                reasons.append(str(error))
        raise InvalidArguments(", or ".join(reasons))

    return Shape({"anyOf": [shape.schema for shape in shapes]}, decode)


def _choice(members: Sequence[Any]) -> Shape:
    values = json.loads(to_json(members))
    kinds = {_SCALARS.get(type(value)) for value in values}
    schema = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}

    def decode(value: Any) -> Any:
        if value not in values:
            raise InvalidArguments(f"expected one of {to_json(values)}")
        return members[values.index(value)]

    return Shape({**schema, "enum": values}, decode)


def _array(item: Shape, build: Callable[[Any], Any]) -> Shape:
    return Shape(
        {"type": "array", "items": item.schema},
        lambda value: build(map(item.decode, _expect(value, list, "an array"))),
    )


def _tuple(items: Sequence[Shape]) -> Shape:
    def decode(value: Any) -> Any:
        if len(_expect(value, list, "an array")) != len(items):
            raise InvalidArguments(f"expected {len(items)} items")
        return tuple(item.decode(part) for item, part in zip(items, value, strict=True))

    schemas = [item.schema for item in items]
    size = {"minItems": len(items), "maxItems": len(items)}
    # `items` constrains nothing here, but some model providers insist on it.
    return Shape({"type": "array", "prefixItems": schemas, "items": {}, **size}, decode)


def _mapping(item: Shape) -> Shape:
    def decode(value: Any) -> Any:
        return {key: item.decode(part) for key, part in _expect(value, dict, "an object").items()}

    return Shape({"type": "object", "additionalProperties": item.schema}, decode)


def _record(record: Any, within: tuple[type, ...]) -> Shape:
    if record in within:
        raise TypeError(f"{record.__name__} contains itself; use Any for the inner one")
    hints = typing.get_type_hints(record, include_extras=True)
    within = (*within, record)
    fields = {}
    if typing.is_typeddict(record):
        for name, hint in hints.items():
            # `__required_keys__` cannot see a marker inside a postponed annotation.
            marker = typing.get_origin(hint)
            required = name in record.__required_keys__ and marker is not typing.NotRequired
            fields[name] = Field(shape_of(hint, within), required or marker is typing.Required)
    else:
        for field in dataclasses.fields(record):
            has_default = field.default is not dataclasses.MISSING
            fields[field.name] = Field(
                shape_of(hints[field.name], within),
                required=not has_default and field.default_factory is dataclasses.MISSING,
                default=field.default if has_default else None,
            )
    return object_of(fields, record)
