"""Appended to a new project's main.py: a tool that uses each part of the SDK."""

from pathlib import Path

from toolbay import InvalidArguments, Media, Output, call, context, http, log, progress, tool


@tool
def probe(action: str, url: str = ""):
    if action == "raise":
        raise ValueError("no such city")
    if action == "refuse":
        raise InvalidArguments("the city must be a capital")
    if action == "post":
        response = http.request("POST", url, body="é" * 50_000)
        return [response.status, response.headers["x-length"], response.text == "é" * 50_000]
    if action == "read":
        return Path("note.txt").read_text()
    log("halfway there", "warn")
    progress(1, 2)
    data = [context().config["unit"], call("add", a=2, b=3)]
    return Output(data, messages=["a remark"], media=[Media("image/png", b"\x00\xff")])
