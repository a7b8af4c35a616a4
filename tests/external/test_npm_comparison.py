"""Each server must have the same tools, results and requests as under Node."""

import json
import re

import pytest
from npm_servers.catalogue import QUICK, SERVERS
from npm_servers.runs import bench_for

# These name a connection or a runtime, or are new in each request.
INCIDENTAL_HEADERS = re.compile(
    r"connection|(x-amz-)?user-agent|baggage|sentry-trace|amz-sdk-.*|x-amz-date|.*session-id"
)


def observe(bench, client, path_for):
    """All that the server shows to its client and to its API."""
    tools = client.ask("tools/list")["tools"]
    requests_at_start = len(bench.requests())
    results = []
    for name, arguments in bench.server.calls:
        results.append(client.call(name, json.loads(path_for(json.dumps(arguments)))))
    client.process.kill()

    requests = bench.requests()[requests_at_start:]
    for request in requests:
        headers = request["headers"].items()
        request["headers"] = {n: v for n, v in headers if not INCIDENTAL_HEADERS.fullmatch(n)}
        # The host asks for a plain answer, so that it can look for the secret there.
        if bench.server.secret:
            request["headers"].pop("accept-encoding", None)
    seen = json.dumps({"tools": tools, "results": results, "requests": requests})
    seen = seen.replace(str(bench.work), "/work")
    return json.loads(re.sub(bench.server.varying or "$^", "", seen))


def essentials(tool):
    # Toolbay trims a description, and gives each schema in one draft and with a `type`.
    schema = {"type": "object", **tool["inputSchema"], "$schema": None}
    # It lists only as much of an output schema as every client can compile.
    return tool["name"], (tool.get("description", "").strip(), schema, "outputSchema" in tool)


def error_text(result):
    if "error" in result:
        return result["error"]
    return result["content"][0]["text"] if result.get("isError") else None


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.long) for name in SERVERS],
)
def test_a_server_behaves_as_under_node(home, name):
    with bench_for(home, SERVERS[name]) as bench:
        node = observe(bench, bench.under_node(), bench.on_host)
        toolbay = observe(bench, bench.under_toolbay(), str)

    assert dict(map(essentials, toolbay["tools"])) == dict(map(essentials, node["tools"]))
    assert error_text(node["results"][0]) is None, "the mock must let the first call succeed"
    for ours, theirs in zip(toolbay["results"], node["results"], strict=True):
        if error_text(theirs):
            assert error_text(theirs) in (error_text(ours) or "")
        else:
            assert error_text(ours) is None
            assert ours["content"] == theirs["content"]
            assert ours.get("structuredContent") == theirs.get("structuredContent")
    # Toolbay starts a server only for its first call, so the requests of that start come first.
    extra = len(toolbay["requests"]) - len(node["requests"])
    for ours, theirs in zip(toolbay["requests"][extra:], node["requests"], strict=True):
        assert ours["headers"] == theirs["headers"]
        assert ours == theirs
    assert bool(node["requests"]) == bool(bench.server.origins)
    print(f"{bench.server.package}: {len(node['tools'])} tools, {len(node['results'])} calls")
