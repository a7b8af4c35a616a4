"""A real PostgreSQL: the store's own tests, three replicas behind nginx, and backups."""

import itertools
import json
import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import OPERATOR, Cluster, call, send
from conftest import ROOT, wait_for
from postgres import PASSWORD, Postgres

ERA = "2026-07-28"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def cluster(tmp_path, compiled_code, postgres):
    cluster = Cluster(tmp_path, compiled_code, postgres.new_database())
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.close()
    assert not any(PASSWORD in home.server_log.read_text() for home in cluster.homes)


@pytest.fixture
def home(home, postgres):
    home.env |= {"TOOLBAY_STATE": postgres.new_database(), "XDG_STATE_HOME": str(home.state)}
    return home


def at_once(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def code_of(answer):
    return "ok" if answer[0] == 200 else answer[1]["error"]["code"]


def add(url):
    return code_of(call(url, "add", a=2, b=3))


def count_of(cluster, tool):
    stats = json.loads(cluster.homes[0].run("stats", "--json").stdout)
    return stats["tools"].get(tool, {}).get("callCount", 0)


def test_the_store_passes_the_same_tests_as_on_sqlite(postgres):
    command = ["cargo", "test", "--locked", "--lib", "--", "--ignored", "on_postgres"]
    env = os.environ | {"TOOLBAY_TEST_POSTGRES": postgres.url()}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on_postgres::an_answer_is_spent_once ... ok" in done.stdout


def test_processes_that_start_together_make_the_tables_once(home, postgres):
    at_once(8, lambda _: home.run("list"))
    assert postgres.sql("SELECT count(*) FROM toolbay_settings", home.env["TOOLBAY_STATE"]) == "1"


def test_a_certificate_and_a_password_are_checked(home, postgres):
    by_address = home.env["TOOLBAY_STATE"]
    by_name = by_address.replace("127.0.0.1", "localhost")
    trusted = f"?sslmode=verify-full&sslrootcert={postgres.certificate}"
    home.run("list", "--state", by_name + trusted)
    home.run("list", "--state", by_address + "?sslmode=require")
    for url, cause in [
        (by_address + trusted, "certificate"),
        (by_name + "?sslmode=verify-full", "certificate"),
        (by_name.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
    ]:
        said = home.run("list", "--state", url, status=2).stderr
        assert cause in said
        assert PASSWORD not in said


def test_switches_keys_and_statistics_are_shared(cluster):
    assert sorted(at_once(30, lambda _: call(cluster.url, "count")[1]["output"])) == [*range(1, 31)]
    wait_for(lambda: count_of(cluster, "count") == 30, "the counts of all replicas")

    assert send(cluster.url, "POST /v1/tools/add/disable", who="admin")[0] == 200
    cluster.wait_until_all(lambda url: add(url) == "TOOL_DISABLED", "told")
    cluster.homes[2].run("revoke", "effects")
    cluster.wait_until_all(lambda url: code_of(call(url, "count")) == "TOOL_UNAVAILABLE", "told")


def test_100_calls_with_one_key_have_one_effect(cluster):
    answers = at_once(100, lambda _: call(cluster.url, "act", key="one", id="a"))
    assert [(status, body.get("output")) for status, body in answers] == [(200, 1)] * 100
    assert cluster.effects.runs() == {"a": 1}


def test_one_approval_gives_one_run(cluster):
    first, second, _ = cluster.replicas
    assert code_of(call(first, "guarded", id="a")) == "APPROVAL_REQUIRED"
    [waiting] = send(second, "GET /v1/approvals", who="admin")[1]
    assert send(second, f"POST /v1/approvals/{waiting['id']}", {"approve": True}, "admin")[0] == 200

    codes = at_once(30, lambda _: code_of(call(cluster.url, "guarded", id="a")))
    assert sorted(codes) == ["APPROVAL_REQUIRED"] * 29 + ["ok"]
    assert cluster.effects.runs() == {"a": 1}


def test_a_stateless_client_is_asked_by_one_replica_and_answers_another(cluster):
    def call_over_mcp(url, **more):
        meta = {
            "io.modelcontextprotocol/protocolVersion": ERA,
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        }
        params = {"name": "guarded", "arguments": {"id": "a"}, "_meta": meta} | more
        headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "mcp-protocol-version": ERA,
            "mcp-method": "tools/call",
            "mcp-name": "guarded",
        }
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return send(url, "POST /mcp", request, "admin", headers)[1]["result"]

    asked = call_over_mcp(cluster.replicas[0])
    answer = {
        "requestState": asked["requestState"],
        "inputResponses": {key: {"action": "accept"} for key in asked["inputRequests"]},
    }
    assert call_over_mcp(cluster.replicas[1], **answer)["content"][0]["text"] == "1"
    call_over_mcp(cluster.replicas[2], **answer)
    assert cluster.effects.runs() == {"a": 1}


@pytest.mark.parametrize("fault", ["a replica is killed", "the database restarts"])
def test_a_fault_under_load_loses_nothing_and_runs_nothing_twice(cluster, postgres, fault):
    serial, stop = itertools.count(), threading.Event()
    acknowledged, unanswered, counts = {}, [], []

    def load():
        while not stop.is_set():
            key = f"k{next(serial)}"
            status, body = call(cluster.url, "act", key=key, id=key)
            if status == 200:
                acknowledged[key] = body["output"]
            else:
                unanswered.append(key)
            status, body = call(cluster.url, "count")
            if status == 200:
                counts.append(body["output"])

    def let_it_run():
        goal = len(acknowledged) + 40
        wait_for(lambda: len(acknowledged) > goal, "more answers")

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(load) for _ in range(8)]
        try:
            let_it_run()
            if fault == "a replica is killed":
                cluster.homes[2].close()
                cluster.replicas.pop()
            else:
                postgres.stop()
                wait_for(lambda: unanswered, "a call to fail")
                postgres.start()
            let_it_run()
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None] * 8

    cluster.wait_until_all(lambda url: send(url, "GET /readyz")[0] == 200, "ready")
    for key, output in acknowledged.items():
        assert call(cluster.url, "act", key=key, id=key)[1].get("output") == output, key
    # A retry of a call that was cut off may wait, run or be refused, but never repeats its effect.
    for key in unanswered:
        retry = {"name": "act", "arguments": {"id": key}, "idempotencyKey": key, "timeoutMs": 500}
        send(cluster.url, "POST /v1/calls", retry)
    assert set(cluster.effects.runs().values()) == {1}
    assert len(set(counts)) == len(counts)
    assert call(cluster.url, "count")[1]["output"] > max(counts)


def test_without_the_database_plain_calls_go_on_for_a_time_and_all_recovers(cluster, postgres):
    url, config = cluster.replicas[0], cluster.homes[0].config
    postgres.stop()
    try:
        cluster.wait_until_all(lambda url: send(url, "GET /readyz")[0] == 503, "unready")
        assert add(url) == "ok"
        assert code_of(call(url, "act", key="one", id="a")) == "TOOL_UNAVAILABLE"
        assert code_of(call(url, "guarded", id="a")) == "TOOL_UNAVAILABLE"
        assert send(url, "POST /v1/tools/add/disable", who="admin")[0] == 503
        config.write_text(OPERATOR + "host: { state_grace: 1s }")
        wait_for(lambda: add(url) == "TOOL_UNAVAILABLE", "calls to fail closed")
    finally:
        postgres.start()

    cluster.wait_until_all(lambda url: send(url, "GET /readyz")[0] == 200, "ready")
    assert add(url) == "ok"
    assert code_of(call(url, "act", key="one", id="a")) == "ok"
    assert cluster.effects.runs() == {"a": 1}
    log = "GET /v1/calls?tool=guarded"
    wait_for(lambda: send(url, log, who="admin")[1], "the log of the outage")
    assert len(send(url, log, who="admin")[1]) == 1


def test_a_state_of_0_1_0_moves_to_postgres_and_back_whole(home):
    shutil.copytree(ROOT / "tests/fixtures/released/0.1.0", home.path, dirs_exist_ok=True)

    def contents(state):
        commands = [["log"], ["stats"], ["list"], ["show", "kept"], ["show", "withdrawn"]]
        printed = [home.run(*command, "--json", "--state", state).stdout for command in commands]
        # A suggested command names the state.
        return [json.loads(re.sub(r"--state \S+", "", text)) for text in printed]

    database = home.env["TOOLBAY_STATE"]
    home.run("backup", "first", "--state", "state")
    home.run("restore", "first", "--state", database)
    home.run("backup", "second", "--state", database)
    home.run("restore", "second", "--state", "again")
    original = contents("state")
    assert len(original[0]) == 7
    assert contents(database) == original
    assert contents("again") == original
