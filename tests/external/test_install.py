"""Installing from a real OCI registry with real signatures, and from npm with no Node."""

import json
import os
import re
import shutil
import socket
import subprocess
import urllib.request
from datetime import date

import pytest
from conftest import ROOT, Home, require, wait_for
from npm_servers.catalogue import QUICK, SERVERS
from npm_servers.runs import PUBLISHED_BEFORE, network_with_api

OFFLINE = ["--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"]
FORMATS = {"bundle": [], "legacy": ["--new-bundle-format=false"]}


@pytest.fixture
def registry(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}
    config = tmp_path / "registry.yml"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}}))
    program = require("docker-registry", "apt-get install docker-registry")
    with (tmp_path / "registry.log").open("w") as log:
        server = subprocess.Popen([program, "serve", config], stdout=log, stderr=log)

    def answers():
        try:
            return urllib.request.urlopen(f"http://{host}/v2/").status == 200
        except OSError:
            return False

    try:
        wait_for(answers, "the registry")
        yield host
    finally:
        server.kill()
        server.wait()


def tool(home, *command):
    """Runs cosign or oras, which `run` installs."""
    env = home.env | {"COSIGN_PASSWORD": "", "HOME": str(home.path)}
    done = subprocess.run(command, cwd=home.path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def publish(home, reference, version):
    """Gives the artifact's name with its digest, as cosign takes it."""
    shutil.copy(ROOT / "tests/fixtures/components/probe.wasm", home.path / "demo.wasm")
    manifest = {"name": "demo", "version": version, "tools": [{"name": "echo"}]}
    (home.path / "demo.json").write_text(json.dumps(manifest))
    return home.run("publish", "demo.json", reference).stdout.strip().removeprefix("oci://")


def version_in(home):
    assert home.call("echo", {"n": 1})["output"] == {"n": 1}
    return json.loads(home.run("show", "echo", "--json").stdout)["version"]


@pytest.mark.parametrize("signature_format", FORMATS)
def test_a_signed_plugin_goes_through_its_whole_life(home, registry, signature_format):
    def sign(artifact, key):
        flags = ["--yes", "--key", f"{key}.key", *OFFLINE, *FORMATS[signature_format]]
        tool(home, "cosign", "sign", *flags, artifact)

    def refusal(*command):
        return home.run(*command, status=1).stderr

    for key in ("ours", "theirs"):
        tool(home, "cosign", "generate-key-pair", "--output-key-prefix", key)
    rule = {"source": f"oci://{registry}/tools/*", "key": f"file:{home.path}/ours.pub"}
    home.config.write_text(json.dumps({"trust": [rule]}))
    reference = f"oci://{registry}/tools/demo:stable"

    first = publish(home, reference, "1.0.0")
    assert "it has no signature" in refusal("install", reference)
    sign(first, "theirs")
    assert "not by a key under `trust`" in refusal("install", reference)
    assert list(home.manifests.iterdir()) == []
    sign(first, "ours")
    assert "signed by a trusted key" in home.run("install", reference).stdout

    second = publish(home, reference, "2.0.0")
    assert "it has no signature" in refusal("update", "--yes")
    other = Home(home.path / "other", home.path / "other-cache")
    shutil.copy(home.config, other.config)
    shutil.copy(home.manifests / "toolbay.lock", other.manifests)
    other.run("sync")
    assert version_in(other) == version_in(home) == "1.0.0"

    sign(second, "ours")
    assert "its tag has been moved" in refusal("install", reference, "--yes")
    home.run("update", "--yes")
    assert version_in(home) == "2.0.0"
    home.run("rollback", "demo")
    assert version_in(home) == "1.0.0"
    home.run("uninstall", "demo")
    assert home.call("echo", {})["error"]["code"] == "TOOL_NOT_FOUND"


def test_oras_and_toolbay_pull_what_the_other_pushed(home, registry):
    shutil.copy(ROOT / "tests/fixtures/components/hyper-mcp-v2.wasm", home.path / "plugin.wasm")
    kind = ["--artifact-type", "application/vnd.hyper-mcp.plugin.v2"]
    push = ["oras", "push", "--plain-http", f"{registry}/hyper:1", *kind]
    tool(home, *push, "plugin.wasm:application/wasm")
    assert "hyper_identity" in home.run("install", f"oci://{registry}/hyper:1").stdout

    artifact = publish(home, f"oci://{registry}/demo:1", "1.0.0")
    tool(home, "oras", "pull", "--plain-http", artifact)
    assert (home.path / "plugin.wasm").read_bytes() == (home.path / "demo.wasm").read_bytes()


def without_node(home):
    """Also makes each range resolve as it did on one day."""
    age = (date.today() - date.fromisoformat(PUBLISHED_BEFORE)).days
    home.env |= {"PATH": os.devnull, "NPM_CONFIG_MIN_RELEASE_AGE": str(age)}


def flags_of(server):
    flags = [f"--http={origin}" for origin in server.origins]
    flags += [f"--env={name}={value}" for name, value in server.env.items()]
    flags += [f"--env={name}" for name in server.variables]
    if server.files is not None:
        flags.append("--folder=work")
    if secret := server.secret:
        place = [server.origins[0], secret["header"], *filter(None, [secret.get("prefix")])]
        flags.append(f"--secret={secret['env']}={','.join(place)}")
    return [*flags, "--", *server.args]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.long) for name in SERVERS],
)
def test_a_server_installs_from_npm_and_has_the_tools_of_the_manuals_table(home, name):
    server = SERVERS[name]
    path = home.env["PATH"]
    without_node(home)
    installed = home.run("install", f"npm:{server.package}", "--name", "it", *flags_of(server))

    grant = ["grant", "it", "--yes"]
    if server.files is not None:
        (home.path / "work").mkdir()
        grant += ["--folder", f"work={home.path}/work"]
    if server.secret:
        grant += ["--secret", f"{server.secret['env']}=env:API_TOKEN"]
    commands = [["sync"], ["list", "--json"]]
    if "It waits for a grant" in installed.stderr:
        commands.insert(1, grant)
    # Once it is granted, it runs where no request can leave the machine. That goes for `sync` too.
    env = home.env | server.variables | {"API_TOKEN": "token-0123456789"}
    with network_with_api(home.path, home.env | {"PATH": path}, server) as network:
        env["SSL_CERT_FILE"] = str(network.certificate)
        for command in commands:
            process = network.open(home.binary, *command, env=env, stdout=subprocess.PIPE)
            printed, _ = process.communicate()
            assert process.returncode == 0, command

    package = re.escape(server.package.rsplit("@", 1)[0])
    table = (ROOT / "docs/mcp-servers.md").read_text()
    expected = int(re.search(rf"^\| `{package}` \| \S+ \| (\d+) ", table, re.MULTILINE)[1])
    assert [tool["status"] for tool in json.loads(printed)] == ["ready"] * expected
