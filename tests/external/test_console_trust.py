"""The console acts only on what the person saw, and shows only what is true."""

import json
import shlex
import signal
import subprocess
import urllib.request
from pathlib import Path

from conftest import require, wait_for
from console import Served, add_probe, go, row, run, shown_json, sign_in, start_listening
from playwright.sync_api import expect
from postgres import free_port

NOTE = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["text"],
}
TEAM = """principals:
  ann: { token: 'env:ANN' }
  admin: { token: 'env:ADMIN', permissions: ['tool:audit'] }
"""


def open_form(home, page, schema=NOTE, **keys):
    add_probe(home, {"name": "echo", "input_schema": schema, **keys})
    server = Served(home)
    page.goto(server.link)
    page.get_by_role("link", name="echo").click()
    return server, page.get_by_role("region", name="Try it")


def serve_team(home):
    home.env |= {"ANN": "ann-token", "ADMIN": "admin-token"}
    home.config.write_text(TEAM)
    return Served(home)


def waiting_calls(home, page, *all_arguments):
    add_probe(home, {"name": "echo", "requires_approval": True})
    server = Served(home)
    for arguments in all_arguments:
        assert server.call("echo", arguments)["error"]["code"] == "APPROVAL_REQUIRED"
    page.goto(server.link)
    go(page, "Approvals")
    return server


def test_a_double_click_approves_one_call(home, page):
    server = waiting_calls(home, page, {"n": 1}, {"n": 2}, {"n": 3})
    approve = page.get_by_role("button", name="Approve").first
    expect(approve).to_be_enabled()
    # The second click lands at the same place, as soon as the next call has slid there.
    approve.evaluate("""button => {
        const { x, y } = button.getBoundingClientRect();
        const watcher = new MutationObserver(() => {
            if (button.isConnected) return;
            watcher.disconnect();
            document.elementFromPoint(x + 9, y + 9).click();
            document.body.dataset.clickedAgain = true;
        });
        watcher.observe(document.body, { childList: true, subtree: true });
    }""")
    approve.dblclick()
    expect(page.locator("body")).to_have_attribute("data-clicked-again", "true")
    page.get_by_role("article").filter(has_text='"n": 3').get_by_role("button", name="Deny").click()
    expect(page.get_by_text("Denied: echo")).to_be_visible()
    assert [call["arguments"] for call in json.loads(server.request("/v1/approvals"))] == [{"n": 2}]


def test_invisible_characters_in_a_waiting_call_show(home, page):
    waiting_calls(home, page, {"to\u200d": "a\u00ad\u2060\u3164\ufe0f\U000e0041\u00a0b"})
    shown = r'"to\u{200d}": "a\u{ad}\u{2060}\u{3164}\u{fe0f}\u{e0041}\u{a0}b"'
    expect(page.get_by_role("article")).to_contain_text(shown)


def test_an_edit_withdraws_the_offer_to_approve_and_run(home, page):
    _, form = open_form(home, page, requires_approval=True)
    offer = form.get_by_role("button", name="Approve and run")
    form.get_by_label("text").fill("first")
    expect(run(page)).to_contain_text("first")
    form.get_by_label("text").fill("second")
    expect(offer).to_have_count(0)
    run(page)
    offer.click()
    expect(form).to_contain_text("OK")
    assert shown_json(form) == {"text": "second"}


def test_saving_a_config_writes_only_what_was_edited(home, page):
    add_probe(home, {"name": "context"}, config={"mine": 1, "theirs": 1, "default": 1})
    page.goto(Served(home).link)
    page.get_by_role("link", name="context").click()
    text, save = page.get_by_label("Config, as JSON"), page.get_by_role("button", name="Save")

    def config():
        return home.call("context", {})["output"]["config"]

    text.fill('{"mine": 2, "theirs": 1, "default": 1}')
    home.run("configure", "probe", "theirs=2")
    save.click()
    expect(page.get_by_text("is saved")).to_be_visible()
    add_probe(home, {"name": "context"}, config={"mine": 1, "theirs": 1, "default": 2})
    assert config() == {"mine": 2, "theirs": 2, "default": 2}

    text.fill(text.input_value().replace('"mine": 2', '"mine": 4'))
    home.run("configure", "probe", "mine=3")
    save.click()
    expect(page.get_by_role("alert")).to_contain_text('someone else has set {"mine":3}')
    assert config()["mine"] == 3


def test_the_suggested_command_changes_this_installation(home, page):
    home.install("fetch")
    sign_in(page, serve_team(home), "admin-token")
    go(page, "Problems")
    _, *words = shlex.split(page.locator(".command code").inner_text())
    elsewhere = {"HOME": str(home.path / "elsewhere")}
    subprocess.run([home.binary, *words, "--yes"], env=elsewhere, check=True)
    expect(page.get_by_text("No problems")).to_be_visible()


def test_a_blank_required_text_is_left_out(home, page):
    open_form(home, page)
    expect(run(page)).to_contain_text("INVALID_ARGUMENTS")


def test_typed_arguments_are_never_lost(home, page):
    _, form = open_form(home, page)
    form.get_by_label("text").fill("typed")
    go(page, "Tools")
    page.get_by_role("link", name="echo").click()
    expect(form.get_by_label("text")).to_have_value("typed")

    wider = NOTE | {"properties": NOTE["properties"] | {"extra": {"type": "string"}}}
    add_probe(home, {"name": "echo", "input_schema": wider})
    expect(form.get_by_label("extra")).to_be_visible()
    expect(form.get_by_label("text")).to_have_value("typed")

    unusual = {"text": "", "unlisted": [1]}
    form.get_by_role("button", name="Edit as JSON").click()
    form.get_by_label("Arguments, as JSON").fill(json.dumps(unusual))
    form.get_by_role("button", name="Edit as a form").click()
    expect(run(page)).to_contain_text("OK")
    assert shown_json(form) == unusual


def test_a_server_that_hangs_is_not_called_live(home, page):
    page.goto(Served(home).link)
    expect(page.get_by_role("banner")).to_contain_text("Live")
    home.server.send_signal(signal.SIGSTOP)
    expect(page.get_by_role("banner")).to_contain_text("No answer since")
    home.server.send_signal(signal.SIGCONT)
    expect(page.get_by_role("banner")).to_contain_text("Live")


def test_only_an_auditor_sees_figures(home, page):
    home.install("add")
    home.call("add", {"a": 1, "b": 2})
    sign_in(page, serve_team(home), "ann-token")
    expect(row(page, "add")).to_contain_text("Ready")
    expect(page.get_by_role("main")).not_to_contain_text("Calls")
    page.get_by_role("link", name="add").click()
    expect(page.get_by_role("region", name="About")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("Median")


def test_nested_arguments_have_fields_and_the_schema_is_shown(home, page):
    person = {"type": "object", "properties": {"name": {"type": "string"}}}
    person["properties"]["friend"] = {"$ref": "#/$defs/person"}
    address = {"type": "object", "properties": {"zip": {"type": "integer"}}}
    people = {"type": "array", "items": {"$ref": "#/$defs/person"}}
    properties = {"to": address, "people": people}
    schema = {"type": "object", "properties": properties, "$defs": {"person": person}}
    _, form = open_form(home, page, schema)
    form.get_by_label("zip").fill("123")
    for name in ("gone", "kept"):
        form.get_by_role("button", name="Add to people").click()
        page.keyboard.type(name)
    form.get_by_role("button", name="Remove").first.click()
    expect(run(page)).to_contain_text("OK")
    assert shown_json(form) == {"to": {"zip": 123}, "people": [{"name": "kept"}]}
    form.get_by_text("Input schema").click()
    expect(form.get_by_text('"$defs"')).to_be_visible()


def test_enter_runs_the_call(home, page):
    _, form = open_form(home, page)
    form.get_by_label("text").focus()
    for key in ("a", "Shift+Enter", "b", "Enter"):
        page.keyboard.press(key)
    expect(form).to_contain_text("OK")
    assert shown_json(form) == {"text": "a\nb"}


def test_the_sign_in_page_fits_a_server_with_principals(home, page):
    page.goto(serve_team(home).address)
    expect(page.get_by_role("main")).to_contain_text("the token that this server’s operator gave")
    expect(page.get_by_role("main")).not_to_contain_text("link")


def test_a_person_signs_in_through_the_provider(home, page):
    add_probe(home, {"name": "echo", "roles": ["staff"]})
    server = Served(home)
    port = free_port()
    issuer = f"http://127.0.0.1:{port}"
    script = home.node_script(Path(__file__).parent / "clients/issuer.mjs")
    start_listening(home, [require("node", "install Node.js"), script, issuer, str(port)], port)
    # The provider insists on PKCE for a client that has no secret.
    client = {"redirect_uris": [server.address], "token_endpoint_auth_method": "none"}
    as_json = {"content-type": "application/json"}
    registration = urllib.request.Request(f"{issuer}/reg", json.dumps(client).encode(), as_json)
    with urllib.request.urlopen(registration) as response:
        client_id = json.load(response)["client_id"]
    oidc = {"issuer": issuer, "audience": server.address + "mcp", "client_id": client_id}
    home.config.write_text(
        json.dumps({"oidc": oidc | {"scopes": ["tools"], "roles_claim": "groups"}})
    )
    wait_for(lambda: issuer in server.request("/v1/sign-in"), "the operator file to be read")

    page.goto(server.address + "?code=planted&state=planted")
    expect(page.get_by_role("alert")).to_contain_text("not started in this tab")
    page.evaluate("location.hash = '#/tools/echo'")
    page.get_by_role("button", name="Sign in at").click()
    page.locator("[name=login]").fill("staff-ada")
    page.locator("[name=password]").fill("any")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("banner")).to_contain_text("staff-ada@example.com")
    assert page.evaluate("location.href") == server.address + "#/tools/echo"
    expect(run(page)).to_contain_text("OK")
