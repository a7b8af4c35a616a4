"""Searching with a real sentence-transformers model, which is downloaded."""

import json

import pytest


@pytest.mark.long
def test_requests_that_share_no_word_with_a_tool_find_it(home):
    home.install("add", "fetch", "time")
    home.config.write_text("search: { model: sentence-transformers/all-MiniLM-L6-v2 }")
    home.run("check", "--compile", "--strict")
    for request, tool in (("seven plus five", "add"), ("visit this website", "fetch")):
        assert json.loads(home.run("search", request, "--json").stdout)[0]["name"] == tool
