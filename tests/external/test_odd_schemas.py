"""Odd schemas and sloppy arguments, through the official TypeScript client."""

import json
import shutil
import subprocess
from pathlib import Path

from conftest import ROOT

DRAFT_04 = "http://json-schema.org/draft-04/schema#"
DRAFT_07 = "http://json-schema.org/draft-07/schema#"


def holding(field, **keywords):
    return {"type": "object", "properties": {"x": field}, "additionalProperties": False, **keywords}


def text_matching(pattern):
    return holding({"type": "string", "pattern": pattern})


# Each output schema, with a value of `x` that meets it and one that does not.
ODD = {
    "named_group": (text_matching(r"^(?P<y>\d{4})$"), "2030", "soon"),
    "inline_flag": (text_matching("(?i)^abc$"), "ABC", "abd"),
    "needless_escape": (text_matching(r"^\d+\-\d+$"), "1-2", "1"),
    "look_ahead": (text_matching(r"^(?!\.)"), "a", ".a"),
    "script_name": (text_matching(r"^\p{Greek}$"), "π", "p"),
    "lone_bracket": (text_matching("^a]$"), "a]", "a"),
    "posix_class": (text_matching("^[[:alpha:]]+$"), "a]", "ab"),
    "nullable": (holding({"nullable": True, "minimum": 1}), None, 0),
    "exclusive": (
        holding({"minimum": 0, "exclusiveMinimum": True}, **{"$schema": DRAFT_04}),
        0.5,
        0,
    ),
    "tuple": (
        holding({"items": [{"type": "string"}], "additionalItems": False}, **{"$schema": DRAFT_07}),
        ["a"],
        ["a", "b"],
    ),
    "format": (holding({"type": "string", "format": "date"}), "soon", 1),
    "fraction": (holding({"multipleOf": 0.1}), 0.3, 0.35),
    "shared_id": (holding({"type": "string"}, **{"$id": "urn:one"}), "a", 1),
    "same_id": (holding({"type": "integer"}, **{"$id": "urn:one"}), 1, "a"),
}


def drive(home, tools, calls):
    """Serves `add` and these tools of the test guest, and gives what the client saw."""
    home.install("add")
    shutil.copy(ROOT / "tests/fixtures/components/probe.wasm", home.manifests)
    manifest = {"name": "probe", "description": "A guest.", "input_schema": {}, "tools": tools}
    (home.manifests / "probe.json").write_text(json.dumps(manifest))
    home.run("check", "--compile")
    calls = [{"name": name, "arguments": arguments} for name, arguments in calls]
    setup = json.dumps({"server": home.stdio_server(), "calls": calls})
    script = home.node_script(Path(__file__).parent / "clients" / "odd-schemas.mjs")
    return json.loads(subprocess.check_output(["node", script], input=setup, text=True))


def test_no_output_schema_breaks_the_listing_or_a_valid_result(home):
    tools = [{"name": name, "export": "rich", "output_schema": ODD[name][0]} for name in ODD]
    calls = []
    for name, (_, valid, invalid) in ODD.items():
        calls.append((name, {"value": {"x": valid}, "messages": ["Cut."]}))
        calls.append((name, {"value": {"x": invalid}}))
    seen = drive(home, tools, calls)

    assert sorted(tool["name"] for tool in seen["tools"]) == sorted(["add", *ODD])
    results = iter(seen["results"])
    for name, (_, valid, _) in ODD.items():
        passed, refused = next(results), next(results)
        expected = {"toolbay_messages": ["Cut."], "x": valid}
        assert passed.get("structuredContent") == expected, (name, passed)
        # The listed schema may be looser, but the host holds the tool to its own.
        assert refused["content"][0]["text"].startswith("INVALID_OUTPUT: "), name


def test_sloppy_arguments_reach_the_tool_repaired(home):
    properties = {"tags": {"type": "array", "items": {}}, "$top": {"type": "integer"}}
    schema = {"properties": properties, "additionalProperties": False}
    sloppy = {"tags": '["a"]', "_top": "5", "toolCallId": "1", "chatInput": "Hello."}
    calls = [("echo", sloppy), ("echo", {"tags": None}), ("echo", None)]
    seen = drive(home, [{"name": "echo", "input_schema": schema}], calls)

    received = [result.get("structuredContent", result) for result in seen["results"]]
    assert received == [{"tags": ["a"], "$top": 5}, {}, {}]
