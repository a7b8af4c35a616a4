"""The official MCP conformance suite, with its fixture tools as a Toolbay plugin."""

import json
import re
import shutil
import subprocess
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
from conftest import ROOT

HERE = Path(__file__).parent
TOKEN = "0123456789abcdef0123456789abcdef"


def run_suite(home, era):
    """Gives every check of the era's scenarios, scored or not, with its `SCENARIO:CHECK` name."""
    for suffix in ("wasm", "yaml"):
        shutil.copy(ROOT / f"tests/fixtures/components/conformance.{suffix}", home.manifests)
    suite = {"token": "env:CONFORMANCE_TOKEN", "permissions": ["tool:approve"]}
    home.config.write_text(json.dumps({"principals": {"suite": suite}}))
    home.env["CONFORMANCE_TOKEN"] = TOKEN
    home.run("check", "--compile")

    # The few requests that the suite makes without `fetch` carry no token.
    url = f"{home.serve_http('--no-auth')}/mcp"
    results = home.path / "results"
    subprocess.run(
        ["conformance", "server", "--url", url, "--requirements", era, "--output-dir", results],
        env=home.env | {"NODE_OPTIONS": f"--import={(HERE / 'clients/bearer.mjs').as_uri()}"},
        check=False,
    )
    for file in sorted(results.glob("*/checks.json")):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        for check in json.loads(file.read_text()):
            yield f"{scenario}:{check['id']}", check


@pytest.mark.parametrize(("era", "passes"), [("2025-11-25", 58), ("2026-07-28", 136)])
def test_only_the_listed_checks_fail(home, era, passes):
    listed = tomllib.loads((HERE / "conformance-failures.toml").read_text())["expected"]
    expected = [pattern for entry in listed for pattern in entry.get(era, [])]
    checks = list(run_suite(home, era))
    failed = {
        name: check.get("errorMessage")
        for name, check in checks
        if check["status"] in ("FAILURE", "WARNING")
    }

    unexpected = {
        name: error
        for name, error in failed.items()
        if not any(fnmatch(name, pattern) for pattern in expected)
    }
    assert unexpected == {}
    stale = [pattern for pattern in expected if not any(fnmatch(name, pattern) for name in failed)]
    assert stale == []
    assert sum(check["status"] == "SUCCESS" for _, check in checks) >= passes
