"""The commands on a real pseudo-terminal: prompts, Ctrl-C, colour, width and progress."""

import json
import re
import shutil
import termios

import pytest
from conftest import ROOT, wait_for

SECRET = {"origin": "https://api.example.com", "header": "Authorization"}


def add_probe(home, tool, **keys):
    shutil.copy(ROOT / "tests/fixtures/components/probe.wasm", home.manifests)
    manifest = {"name": "probe", "tools": [{"name": tool}], **keys}
    (home.manifests / "probe.json").write_text(json.dumps(manifest))


def status_of(home, tool):
    return json.loads(home.run("show", tool, "--json").stdout)["status"]


@pytest.mark.parametrize(
    ("keys", "status", "result"),
    [
        ("y\n", 0, '"ok":true'),
        ("\n", 1, "PERMISSION_DENIED"),
        ("\x04", 1, "APPROVAL_REQUIRED"),
        ("\x03", 1, "ABORTED"),
    ],
)
def test_a_call_asks_for_approval(home, terminal, keys, status, result):
    add_probe(home, "echo", requires_approval=True)
    call = terminal("call echo target=production")
    call.answer("Run it? [y/N]", keys)
    shown = call.finish(status)
    assert '"target": "production"' in shown
    assert result in shown


def test_a_principal_without_the_right_is_not_asked(home, terminal):
    add_probe(home, "echo", requires_approval=True)
    home.config.write_text("principals: { ci: {} }")
    shown = terminal("call echo --as ci").finish(1)
    assert "APPROVAL_REQUIRED" in shown
    assert "[y/N]" not in shown


def test_ctrl_c_stops_a_running_tool(home, terminal):
    add_probe(home, "spin", limits={"timeout": "5min"})
    call = terminal("call spin --verbose")
    call.answer("progress: 0", "\x03")
    assert "ABORTED" in call.finish(1)


@pytest.mark.parametrize(
    ("keys", "status", "then"), [("yes\n", 0, "ready"), ("\n", 1, "needs-grant")]
)
def test_a_grant_is_shown_before_it_is_asked_for(home, terminal, keys, status, then):
    home.install("fetch")
    grant = terminal("grant fetch")
    grant.answer("Grant this? [y/N]", keys)
    assert "make HTTP requests to any public address" in grant.finish(status).split("[y/N]")[0]
    assert status_of(home, "fetch") == then


def test_a_typed_secret_is_not_echoed(home, terminal):
    add_probe(home, "echo", capabilities={"http": [SECRET["origin"]], "secrets": {"key": SECRET}})
    grant = terminal("grant probe --secret key=-")
    grant.answer("[y/N]", "y\n")
    wait_for(lambda: not termios.tcgetattr(grant.fd)[3] & termios.ECHO, "the echo to stop")
    grant.answer("(not shown)", "open-sesame\n")
    assert "open-sesame" not in grant.finish(0)
    assert [file.read_text() for file in (home.state / "secrets").iterdir()] == ["open-sesame"]
    assert status_of(home, "echo") == "ready"


def test_a_table_fits_and_has_colour_only_where_it_is_wanted(home, terminal):
    home.install("add", "time")
    coloured, plain = terminal("list", columns=60), terminal("list", columns=60, NO_COLOR="1")
    table = coloured.finish(0).split("TOOL")[1].splitlines()[1:]
    assert len(table) == 3
    assert 50 < max(map(len, table)) <= 60
    assert re.search(r"\x1b\[[0-9;]+mready", coloured.raw())
    assert "ready" in plain.finish(0)
    assert "\x1b" not in plain.raw()
    piped = home.run("list")
    assert "\x1b" not in piped.stdout + piped.stderr


def test_compiling_shows_progress_and_then_erases_it(home, terminal):
    home.install("fetch")
    check = terminal("check --compile --cache empty")
    assert re.search(r"compiling fetch\.wasm \(\d+s, \d+%\)", check.finish(0))
    assert "compiling" not in check.raw().rsplit("\r\x1b[K", 1)[1]


def test_ctrl_c_while_compiling_aborts_the_call(home, terminal):
    add_probe(home, "echo")
    call = terminal("call echo --cache empty")
    call.answer("compiling probe.wasm", "\x03")
    assert "ABORTED" in call.finish(1)
