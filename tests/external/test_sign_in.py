"""The manual's way to two replicas with sign-in, run as printed, with a real issuer and client."""

import json
import os
import re
from pathlib import Path

from conftest import ROOT, require, wait_for
from postgres import Postgres
from private_network import PrivateNetwork

MANUAL = (ROOT / "docs/teams.md").read_text()
CLIENTS = Path(__file__).parent / "clients"
URL = "https://tools.example.com"
HOSTS = dict.fromkeys(["tools.example.com", "login.example.com", "db.example.com"], "127.0.0.1")
ISSUER_PROXY = """server { listen 443 ssl; server_name login.example.com; location / {
    proxy_pass http://127.0.0.1:3000;
    proxy_set_header Host $host;
    proxy_set_header X-Forwarded-Proto https; } }"""


def examples(language, section="Two replicas with sign-in"):
    steps = MANUAL.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return "".join(re.findall(f"```{language}\n(.*?)```", steps, re.DOTALL))


def test_the_manual_leads_to_two_replicas_where_the_official_client_signs_in(home):
    env = {name: value for name, value in home.env.items() if not name.startswith("TOOLBAY_")}
    env["PATH"] = os.pathsep.join([str(Path(home.binary).parent), env["PATH"]])
    env |= {"TOOLBAY_CACHE": str(home.cache), "XDG_STATE_HOME": str(home.state)}
    folder = home.path / "company"
    folder.mkdir()
    (folder / "toolbay.yaml").write_text(examples("yaml"))
    issuer, client = (home.node_script(CLIENTS / name) for name in ("issuer.mjs", "sign-in.mjs"))

    with PrivateNetwork(home.path / "network", env, HOSTS) as network:
        network.env["NODE_EXTRA_CA_CERTS"] = str(network.certificate)
        network.start_nginx(ISSUER_PROXY + examples("nginx"), HOSTS)
        network.start("node", issuer, "https://login.example.com", "3000", port=3000)
        with Postgres(network) as postgres:
            for statement in examples("sql").splitlines():
                postgres.sql(statement)
            # The replicas end with the namespace of processes that they are started in.
            shell = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--wd={folder}"]
            network.start(*shell, "bash", "-ec", examples("sh") + "wait", port=8082)

            def is_ready(port):
                curl = [require("curl", "apt-get install curl"), "-s", "-w", "%{http_code}"]
                return network.run(*curl, f"127.0.0.1:{port}/readyz", check=False).endswith("200")

            wait_for(lambda: is_ready(8081) and is_ready(8082), "both replicas", timeout=120)
            assert "Hello, staff-ada!" in network.run("node", client, f"{URL}/mcp", "staff-ada")
            assert "PERMISSION_DENIED" in network.run("node", client, f"{URL}/mcp", "guest")

            def run_as_operator(script):
                exports = "\n".join(re.findall("^export .*", examples("sh"), re.MULTILINE))
                return network.run(*shell, "bash", "-ec", f"{exports}\n{script}")

            def greetings():
                return json.loads(run_as_operator("toolbay log --json --outcome ok --tool greet"))

            [entry] = wait_for(greetings, "the log")
            assert entry["principal"] == "oidc:staff-ada"
            assert "staff-ada@example.com" in json.dumps(entry)

            run_as_operator("toolbay disable greet")
            # This database is not empty, so `restore` would ask.
            run_as_operator(examples("sh", "Backups").rstrip() + " --yes")
            assert len(greetings()) == 1
