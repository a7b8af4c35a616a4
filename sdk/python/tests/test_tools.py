import asyncio
import enum
import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest

from toolbay import InvalidArguments, Media, Output, tool
from toolbay._tools import describe, message_of, run
from toolbay._types import shape_of, to_json


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Point:
    x: int
    colour: Colour = Colour.RED
    tags: list[str] = field(default_factory=list)


class Page(TypedDict):
    number: int
    title: "NotRequired[str]"


@dataclass
class Tree:
    children: list["Tree"]


def test_a_tool_is_described_by_its_hints_and_docstring():
    @tool(read_only=True)
    def repeat(text: str, times: int = 2) -> str:
        """Repeat a text.

        Args:
            text: What to repeat,
                exactly: as given.
            times (int): How often.

        Nothing goes between.
        """
        return text * times

    assert json.loads(describe()) == [
        {
            "name": "repeat",
            "description": "Repeat a text.\n\nNothing goes between.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "text": {"type": "string", "description": "What to repeat, exactly: as given."},
                    "times": {"type": "integer", "description": "How often.", "default": 2},
                },
                "required": ["text"],
                "additionalProperties": False,
            },
            "output_schema": {"type": "string"},
            "read_only": True,
        }
    ]
    assert repeat("a", 3) == "aaa"
    assert run("repeat", '{"text": "a"}') == Output("aa")


@pytest.mark.parametrize(
    ("hint", "schema"),
    [
        (Any, {}),
        (None, {"type": "null"}),
        (bytes, {"type": "string", "contentEncoding": "base64"}),
        (date, {"type": "string", "format": "date"}),
        (datetime, {"type": "string", "format": "date-time"}),
        (Decimal, {"anyOf": [{"type": "string"}, {"type": "number"}]}),
        (Path, {"type": "string"}),
        (list, {"type": "array", "items": {}}),
        (tuple[bool, ...], {"type": "array", "items": {"type": "boolean"}}),
        (dict[str, float], {"type": "object", "additionalProperties": {"type": "number"}}),
        (str | None, {"anyOf": [{"type": "string"}, {"type": "null"}]}),
        (Literal["a", 1], {"enum": ["a", 1]}),
        (Colour, {"type": "string", "enum": ["red", "blue"]}),
        (
            Annotated[int, "Age.", {"minimum": 0}],
            {"type": "integer", "description": "Age.", "minimum": 0},
        ),
    ],
)
def test_schemas(hint, schema):
    assert shape_of(hint).schema == schema


@pytest.mark.parametrize(
    ("hint", "given", "value"),
    [
        (int, 2.0, 2),
        (int, 2**70, 2**70),
        (float, 2, 2),
        (bytes, "AP8=", b"\x00\xff"),
        (date, "2024-02-29", date(2024, 2, 29)),
        (datetime, "2024-02-29T09:30:00+00:00", datetime(2024, 2, 29, 9, 30, tzinfo=UTC)),
        (Decimal, "12.50", Decimal("12.50")),
        (Path, "notes/a.txt", Path("notes/a.txt")),
        (set[int], [1], {1}),
        (tuple[int, Colour], [1, "blue"], (1, Colour.BLUE)),
        (Point | None, None, None),
        (Page | Point, {"x": 1, "colour": "red", "tags": []}, Point(1)),
        (dict[str, Page], {"a": {"number": 1}}, {"a": {"number": 1}}),
    ],
)
def test_json_becomes_the_hinted_type_and_goes_back(hint, given, value):
    decoded = shape_of(hint).decode(given)
    assert (decoded, type(decoded)) == (value, type(value))
    assert json.loads(to_json(decoded)) == given


@pytest.mark.parametrize(
    ("hint", "given", "message"),
    [
        (int, True, "expected integer"),
        (int, 2.5, "expected integer"),
        (bytes, "?", "expected base64"),
        (date, "2023-02-29", "expected a date such as 2025-01-31"),
        (datetime, 0, "expected a date-time such as 2025-01-31T09:30:00Z"),
        (Decimal, "12,50", "expected a decimal number such as 12.50"),
        (Decimal, "NaN", "expected a decimal number such as 12.50"),
        (Decimal, True, "expected a decimal number such as 12.50"),
        (Path, 1, "expected a path"),
        (tuple[int, int], [1], "expected 2 items"),
        (int | None, "1", "expected integer, or expected null"),
        (Point, {}, "missing x"),
        (Point, {"x": 1, "y": 2}, "y is not expected"),
        (Point, {"x": 1, "colour": "pink"}, 'colour: expected one of ["red","blue"]'),
    ],
)
def test_json_that_does_not_fit_is_the_callers_fault(hint, given, message):
    with pytest.raises(InvalidArguments) as raised:
        shape_of(hint).decode(given)
    assert str(raised.value) == message


def test_a_number_becomes_the_decimal_that_was_written():
    assert shape_of(Decimal).decode(0.1) == Decimal("0.1")


def test_an_async_tool_is_run_to_its_end():
    @tool
    async def double(number: int) -> int:
        await asyncio.sleep(0)
        return 2 * number

    assert json.loads(describe())[0]["output_schema"] == {"type": "integer"}
    assert run("double", '{"number": 4}') == Output(8)


def unhinted(a): ...
def variadic(*a: int): ...
def foreign(a: complex): ...
def recursive(a: Tree): ...


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (unhinted, "a needs a type hint"),
        (variadic, "cannot be passed by its name"),
        (foreign, "complex.* has no JSON form"),
        (recursive, "Tree contains itself"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_when_declared(function, reason):
    with pytest.raises(TypeError, match=f"{function.__name__} cannot be a tool: .*{reason}"):
        tool(function)


def test_a_misspelt_option_and_a_repeated_name_are_refused():
    with pytest.raises(TypeError, match="no option requires_aproval"):
        tool(requires_aproval=True)
    tool(name="same")(lambda: 1)
    with pytest.raises(ValueError, match="two tools are named same"):
        tool(name="same")(lambda: 2)


def test_an_output_carries_messages_and_media_and_has_no_schema():
    output = Output(1, ["cut short"], [Media("image/png", b"png")])

    @tool
    def draw() -> Output:
        return output

    assert "output_schema" not in json.loads(describe())[0]
    assert run("draw", "{}") is output


@pytest.mark.parametrize("value", [float("nan"), object()])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises((ValueError, TypeError), match="JSON"):
        to_json([value])


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("no such city"), "no such city"),
        (AssertionError(), "AssertionError()"),
        (KeyError("city"), "KeyError('city')"),
        (SystemExit(3), "SystemExit(3)"),
        (ExceptionGroup("two", [OSError("down"), KeyError("a")]), "down; KeyError('a')"),
    ],
)
def test_failure_messages(error, message):
    assert message_of(error) == message
