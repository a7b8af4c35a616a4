"""Searching with a real sentence-transformers model, which is downloaded."""

import json

import pytest


@pytest.mark.long
def test_a_tool_is_found_by_the_meaning_of_a_request(home):
    home.install("add", "fetch", "time")
    home.config.write_text("search: { model: sentence-transformers/all-MiniLM-L6-v2 }")
    home.run("check", "--compile", "--strict")
    for request, plugin in (("seven plus five", "add"), ("is it still morning in Japan", "time")):
        assert json.loads(home.run("search", request, "--json").stdout)[0]["plugin"] == plugin
