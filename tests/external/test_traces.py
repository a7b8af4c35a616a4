"""Exported spans, decoded with OpenTelemetry's own definitions."""

import http.server
import json
import socket
import threading

import pytest
from cluster import TOKENS, call, send
from conftest import wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SCRIPT = """
import { buildTool, call } from "toolbay";

buildTool({ name: "outer", description: "Calls out.", async execute({ word, fail }) {
  if (fail) throw new Error(word);
  await call("add", { a: 2, b: 3 });
  await fetch(`ORIGIN/${word}?q=${word}`);
  return word;
} });
"""


@pytest.fixture
def server(home):
    """Plays both the collector and the API that `outer` asks."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.traceparent = self.headers["traceparent"]
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            assert (self.path, self.headers["x-key"]) == ("/v1/traces", "of the collector")
            server.exports.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.exports = []
        origin = f"http://127.0.0.1:{server.server_port}"
        home.install("add")
        (home.manifests / "outer.js").write_text(SCRIPT.replace("ORIGIN", origin))
        asked = {"http": [origin], "secrets": {"key": {"origin": origin, "query": "key"}}}
        manifest = {"name": "outer", "script": "outer.js", "capabilities": asked}
        (home.manifests / "outer.yaml").write_text(json.dumps(manifest | {"dependencies": ["add"]}))
        home.config.write_text("principals: { agent: { token: 'env:AGENT_TOKEN' } }")
        home.env |= TOKENS | {
            "API_KEY": "s3cret-of-the-api",
            "OTEL_EXPORTER_OTLP_ENDPOINT": origin,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=of%20the%20collector",
        }
        home.run("grant", "outer", "--secret", "key=env:API_KEY", "--yes")
        yield server
        server.shutdown()


def spans_of(server):
    requests = [ExportTraceServiceRequest.FromString(body) for body in server.exports]
    scopes = [scope for r in requests for each in r.resource_spans for scope in each.scope_spans]
    return {span.name: span for scope in scopes for span in scope.spans}


def attributes(span):
    return {pair.key: pair.value.string_value or pair.value.int_value for pair in span.attributes}


def test_a_call_is_a_span_under_its_callers_with_its_children_and_nothing_private(home, server):
    body = {"id": "call-1", "name": "outer", "arguments": {"word": "private-word"}}
    headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    assert send(home.serve_http(), "POST /v1/calls", body, headers=headers)[0] == 200
    wait_for(lambda: len(spans_of(server)) == 3, "the spans")

    spans = spans_of(server)
    outer, nested, request = spans["execute_tool outer"], spans["execute_tool add"], spans["GET"]
    assert {span.trace_id.hex() for span in spans.values()} == {TRACE}
    assert outer.parent_span_id.hex() == PARENT
    assert nested.parent_span_id == request.parent_span_id == outer.span_id
    assert outer.start_time_unix_nano < request.end_time_unix_nano < outer.end_time_unix_nano
    assert server.traceparent == f"00-{TRACE}-{request.span_id.hex()}-01"
    assert attributes(outer) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.call.id": "call-1",
        "gen_ai.tool.name": "outer",
        "toolbay.plugin.name": "outer",
        "user.id": "agent",
    }
    assert request.kind == request.SPAN_KIND_CLIENT
    assert attributes(request)["http.response.status_code"] == 200
    for private in (b"private-word", b"s3cret", b"token-of-agent"):
        assert private not in b"".join(server.exports)


def test_a_failure_has_its_code_and_not_its_message(home, server):
    assert not home.call("outer", {"word": "private-word", "fail": True})["ok"]
    span = wait_for(lambda: spans_of(server), "the span")["execute_tool outer"]
    assert span.status.code == span.status.STATUS_CODE_ERROR
    assert attributes(span)["error.type"] == "TOOL_EXECUTION_FAILED"
    assert b"private-word" not in b"".join(server.exports)


def test_calls_go_on_while_an_export_waits_for_a_collector_that_never_answers(home, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        home.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        home.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "3600000"
        url = home.serve_http()
        assert call(url, "add", a=2, b=3)[0] == 200
        silent.settimeout(30)
        with silent.accept()[0]:
            assert {call(url, "add", a=2, b=3)[0] for _ in range(200)} == {200}
