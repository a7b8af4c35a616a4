"""The console's basic jobs in a browser, and the API behind it, by other people's parsers."""

import asyncio
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from console import Served, add_probe, go, row, run, shown_json
from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters
from openapi_spec_validator import validate
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

HOSTILE = '<img src=x onerror="document.title=1"><b>bold</b> \x1b[31mred \u202eback'
AS_SHOWN = '<img src=x onerror="document.title=1"><b>bold</b> ␛[31mred \\u202eback'


def test_an_operator_sees_and_steers(home, page):
    server = Served(home)
    page.goto(server.link)
    expect(page.get_by_text("No tools yet")).to_be_visible()
    assert "token" not in page.url
    page.evaluate("window.neverReloaded = true")

    home.install("add")
    expect(row(page, "add")).to_contain_text("Ready")
    page.get_by_role("link", name="add").click()
    page.get_by_label("a", exact=True).fill("2")
    expect(run(page)).to_contain_text("INVALID_ARGUMENTS")
    page.get_by_label("b", exact=True).fill(".5")
    expect(run(page).locator("pre")).to_have_text("2.5")
    expect(page.get_by_role("region", name="Recent calls").locator("summary")).to_have_count(2)

    go(page, "Tools")
    switch = row(page, "add").get_by_role("switch")
    switch.press("Space")
    expect(switch).not_to_be_checked()
    expect(switch).to_be_focused()
    assert home.call("add", {"a": 1, "b": 1})["error"]["code"] == "TOOL_DISABLED"

    add_probe(home, {"name": "echo", "requires_approval": True})
    expect(row(page, "echo")).to_contain_text("Ready")
    exact = {"id": 2**63 + 1}
    disguised = {"id": "other\u200b\u202e\U000e0041"}
    for arguments in (exact, disguised):
        assert server.call("echo", arguments)["error"]["code"] == "APPROVAL_REQUIRED"
    go(page, "Approvals")
    revealed = r"other\u{200b}\u{202e}\u{e0041}"
    for text, button in ((str(exact["id"]), "Approve"), (revealed, "Deny")):
        page.get_by_role("article").filter(has_text=text).get_by_role("button", name=button).click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert server.call("echo", exact)["output"] == exact
    assert server.call("echo", disguised)["error"]["code"] == "PERMISSION_DENIED"
    assert page.evaluate("window.neverReloaded")


def test_search_problems_and_grants(home, page):
    home.install("add", "time", "fetch")
    (home.manifests / "bad.yaml").write_text("name: bad\ndescriptoin: oops\n")
    page.goto(Served(home).link)
    names = page.get_by_role("rowheader").get_by_role("link")
    expect(names).to_have_count(4)
    page.keyboard.press("/")
    page.keyboard.type("arithmetic")
    expect(names).to_have_text(["add"])
    page.get_by_label("Tag", exact=True).select_option("time")
    expect(page.get_by_text("No tool matches")).to_be_visible()
    page.get_by_label("Search tools").clear()
    expect(names).to_have_text(["convert_time", "current_time"])

    go(page, "Problems")
    expect(page.get_by_role("article").first).to_contain_text("bad.yaml:2")
    page.get_by_role("link", name="fetch").click()
    expect(page.get_by_role("region", name="Access")).to_contain_text("Nothing yet")
    expect(page.locator(".command code")).to_contain_text("toolbay grant fetch")
    home.run("grant", "fetch", "--yes")
    expect(page.get_by_role("region", name="Access")).not_to_contain_text("Nothing yet")
    (home.manifests / "bad.yaml").unlink()
    go(page, "Problems")
    expect(page.get_by_text("No problems")).to_be_visible()

    page.set_viewport_size({"width": 320, "height": 640})
    views = {"": "Tools", "tools/fetch": "fetch", "log": "Log", "activity": "Activity"}
    for place, title in (views | {"plugins": "Plugins", "plugins/time": "time"}).items():
        page.evaluate("place => location.hash = `#/${place}`", place)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_form_follows_the_schema(home, page):
    properties = {
        "text": {"type": "string"},
        "left_out": {"type": ["string", "null"]},
        "id": {"type": "integer"},
        "sure": {"type": "boolean"},
        "colour": {"anyOf": [{"$ref": "#/$defs/colour"}, {"type": "null"}]},
        "sizes": {"type": "array"},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"colour": {"enum": ["red", 7]}}}
    echo = {"name": "echo", "input_schema": schema, "requires_approval": True}
    add_probe(home, echo, {"name": "spin"}, {"name": "context"}, config={"size": 1})
    page.goto(Served(home).link)
    page.get_by_role("link", name="echo").click()
    form = page.get_by_role("region", name="Try it")
    for name, text in (("text", "12"), ("id", str(2**63 + 1)), ("sizes", "[1,")):
        form.get_by_label(name, exact=True).fill(text)
    form.get_by_label("sure").select_option("false")
    form.get_by_label("colour").select_option("7")
    expect(run(page)).to_contain_text("sizes cannot be read as JSON")
    form.get_by_label("sizes").fill("[1, 2]")
    sent = {"text": "12", "id": 2**63 + 1, "sure": False, "colour": 7, "sizes": [1, 2]}
    approve = run(page).get_by_role("button", name="Approve and run")
    expect(approve).to_be_visible()
    assert shown_json(form) == sent
    approve.click()
    expect(form).to_contain_text("OK")
    assert shown_json(form) == sent

    go(page, "Tools")
    page.get_by_role("link", name="spin").click()
    expect(page.get_by_label("Config, as JSON")).to_have_value(re.compile('"size": 1'))
    page.get_by_label("Config, as JSON").fill('{"size": 2}')
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("is saved")).to_be_visible()
    assert home.call("context", {})["output"]["config"] == {"size": 2}
    result = run(page)
    page.get_by_role("button", name="Cancel").click()
    expect(result).to_contain_text("ABORTED")


def test_a_principal_gets_only_what_it_may_do(home, page):
    home.install("add")
    home.env["ANN"] = "ann-token"
    home.config.write_text("principals: { ann: { token: 'env:ANN' } }")
    page.goto(Served(home).address)
    for token, shown in (("wrong", "This token is not known"), ("ann-token", "Add two numbers.")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Tools", "Problems"])
    expect(page.get_by_role("switch")).to_be_disabled()
    page.get_by_role("link", name="add").click()
    page.get_by_role("button", name="Example").click()
    expect(run(page).locator("pre")).to_have_text("5")
    assert "#token" not in home.server_log.read_text()

    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_plugins_text_stays_text(home, page):
    schema = {"type": "object", "properties": {"value": {"type": "string", "description": HOSTILE}}}
    tools = [{"name": "identity", "description": HOSTILE, "input_schema": schema}]
    tools += [{"name": "log"}, {"name": "fail"}, {"name": "echo", "requires_approval": True}]
    add_probe(home, *tools, author=HOSTILE)
    (home.manifests / "<b>bad.json").write_text(json.dumps({"name": "bad", "<b>key</b>": 1}))
    server = Served(home)
    for tool in ("log", "fail", "echo"):
        server.call(tool, {"message": HOSTILE})

    def stays_text(part, text=AS_SHOWN):
        expect(part).to_contain_text(text)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert not re.search("[\x1b\u202e]", page.locator("main").text_content())

    page.goto(server.link)
    stays_text(row(page, "identity"))
    page.get_by_role("link", name="identity").click()
    stays_text(page.get_by_role("region", name="About"))
    stays_text(page.get_by_role("region", name="Try it"))
    page.get_by_label("value", exact=True).fill(HOSTILE)
    stays_text(run(page))
    go(page, "Log")
    for tool in ("log", "fail"):
        entry = page.locator("details").filter(has=page.get_by_text(tool, exact=True))
        entry.locator("summary").click()
        stays_text(entry, "<b>bold</b>")
    go(page, "Approvals")
    stays_text(page.get_by_role("article"), "<b>bold</b>")
    go(page, "Problems")
    stays_text(page.get_by_role("article").filter(has_text="<b>bad.json"), "<b>key</b>")


def test_every_count_agrees_after_a_mix_of_front_ends(home, page):
    home.install("add")
    add_probe(home, {"name": "fail"}, {"name": "counter"})
    server = Served(home, "--no-auth")
    kinds = [
        ("add", {"a": 1, "b": 2}, "ok"),
        ("add", {}, "INVALID_ARGUMENTS"),
        ("fail", {"message": "no"}, "TOOL_EXECUTION_FAILED"),
    ]

    def mix(*times):
        return [kind for kind, count in zip(kinds, times, strict=True) for _ in range(count)]

    async def over_mcp(target, calls):
        async with Client(target) as client:
            for name, arguments, outcome in calls:
                assert (await client.call_tool(name, arguments)).is_error == (outcome != "ok")

    cli, stdio, mcp, rest = mix(2, 1, 1), mix(3, 0, 2), mix(4, 2, 0), mix(7, 1, 3)
    for name, arguments, _ in cli:
        home.call(name, arguments)
    for name, arguments, _ in [*rest, ("unknown", {}, None)]:
        server.call(name, arguments)
    # Playwright's own loop runs on this thread.
    with ThreadPoolExecutor() as pool:
        pool.submit(
            asyncio.run, over_mcp(StdioServerParameters(**home.stdio_server()), stdio)
        ).result()
        pool.submit(asyncio.run, over_mcp(server.url + "/mcp", mcp)).result()

    def outcomes(calls):
        return Counter((name, outcome) for name, _, outcome in calls)

    samples = [
        s for f in text_string_to_metric_families(server.request("/metrics")) for s in f.samples
    ]
    counted = {
        tuple(s.labels.values()): s.value for s in samples if s.name == "toolbay_calls_total"
    }
    assert counted == outcomes(mcp + rest)
    timed = [s for s in samples if "duration" in s.name and s.labels["tool"] == "add"]
    *buckets, seconds, count = [sample.value for sample in timed]
    assert buckets == sorted(buckets)
    assert buckets[-1] == count == 14
    assert seconds > 0
    assert {s.labels.get("tool") for s in samples} == {"add", "fail", None}

    stats = json.loads(home.run("stats", "--json").stdout)
    figures = {name: (s["callCount"], s["errorCount"]) for name, s in stats["tools"].items()}
    assert figures == {"add": (20, 4), "counter": (0, 0), "fail": (6, 6)}
    assert json.loads(server.request("/v1/stats")) == stats

    logged = json.loads(home.run("log", "--json").stdout)
    assert logged == json.loads(server.request("/v1/calls"))
    everything = [*cli, *stdio, *mcp, *rest, ("unknown", {}, "TOOL_NOT_FOUND")]
    assert Counter((entry["tool"], entry["outcome"]) for entry in logged) == outcomes(everything)

    page.goto(server.link)
    expect(page.locator(".figures strong")).to_have_text(["3", "3", "26", "10"])
    expect(page.locator("td.calls")).to_have_text(["20", "0", "6"])
    expect(page.locator("td.errors")).to_have_text(["20%", "–", "100%"])
    go(page, "Log")
    shown = [entry["outcome"].upper() for entry in reversed(logged)]
    expect(page.locator("summary .outcome")).to_have_text(shown)


def test_the_openapi_document_is_valid_and_true(home):
    home.install("add", "files")
    add_probe(
        home, {"name": "rich"}, {"name": "panic"}, {"name": "echo", "requires_approval": True}
    )
    (home.manifests / "bad.yaml").write_text("nmae: bad")
    (home.path / "work").mkdir()
    home.run("grant", "files", "--folder", "workspace=work", "--yes")
    server = Served(home)
    document = json.loads(server.request("/openapi.json"))
    validate(document)

    def meets(value, part):
        schema = part["content"]["application/json"]["schema"]
        whole = {"allOf": [schema], "components": document["components"]}
        Draft202012Validator(whole).validate(value)

    calls = document["paths"]["/v1/calls"]["post"]
    rich = {"messages": ["hello"], "mime_type": "text/plain", "content": "x"}
    batch = [{"name": "rich", "arguments": rich}, {"name": "panic", "arguments": {"message": "x"}}]
    for body, status in ((batch, "200"), (batch[0], "200"), ({"name": "echo"}, "default")):
        meets(body, calls["requestBody"])
        meets(json.loads(server.request("/v1/calls", body)), calls["responses"][status])

    checked = []
    for path, methods in document["paths"].items():
        responses = methods.get("get", {}).get("responses", {})
        needs_provider = "oauth" in path or path.endswith("sign-in/page")
        if "application/json" in responses.get("200", {}).get("content", {}) and not needs_provider:
            name = "files" if "plugins" in path else "add"
            answer = json.loads(server.request(path.replace("{name}", name)))
            assert answer != []
            meets(answer, responses["200"])
            checked.append(path)
    assert len(checked) == 17
    refusal = document["paths"]["/v1/tools/{name}"]["get"]["responses"]["default"]
    meets(json.loads(server.request("/v1/tools/missing")), refusal)
