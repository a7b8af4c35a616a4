import pytest

from toolbay import CallError, call, context, http, log, progress
from toolbay.testing import FakeHost


def test_without_a_host_reports_are_dropped_and_questions_name_the_remedy():
    log("unheard")
    progress(1)
    with pytest.raises(RuntimeError, match="FakeHost"):
        context()


def test_config_logs_and_progress_reach_the_host():
    with FakeHost(config={"unit": "km"}) as host:
        log(context().config["unit"], "warn")
        progress(1, 2, "half")
    log("after the block")
    assert host.logs == [("warn", "km")]
    assert host.reports == [(1, 2, "half")]


def test_a_call_gives_the_output_or_raises_with_the_code():
    with FakeHost(tools={"find": lambda tool: [tool]}):
        assert call("find", tool="saw") == ["saw"]
        with pytest.raises(CallError, match="lose failed with TOOL_NOT_FOUND") as raised:
            call("lose")
    assert raised.value.code == "TOOL_NOT_FOUND"


def test_a_request_is_assembled_from_its_parts():
    sent = []

    def answer(request):
        sent.append(request)
        return http.Response(404, {}, b'{"found": false}')

    with FakeHost(http=answer):
        response = http.request(
            "post", "https://example.com/a?b=1", params={"c": "d e"}, headers={"X-N": "1"}, json=[]
        )
    headers = {"x-n": "1", "content-type": "application/json"}
    assert sent == [http.Request("POST", "https://example.com/a?b=1&c=d+e", headers, b"[]")]
    assert (response.ok, response.json()) == (False, {"found": False})


@pytest.mark.parametrize(
    ("params", "query"),
    [
        (None, ""),
        ({"a": None}, ""),
        ({"a": None, "b": 0, "c": ["", "d"]}, "?b=0&c=&c=d"),
        ([("a", 1), ("a", 2)], "?a=1&a=2"),
    ],
)
def test_a_parameter_that_is_none_is_left_out(params, query):
    with FakeHost(http=lambda request: http.Response(200, {}, request.url.encode())):
        assert (
            http.get("https://example.com/", params=params).text == f"https://example.com/{query}"
        )


@pytest.mark.parametrize("url", ["example.com", "file:///a", "https://"])
def test_only_http_urls_are_sent(url):
    with pytest.raises(http.HttpError, match="not an http or https URL"):
        http.get(url)
