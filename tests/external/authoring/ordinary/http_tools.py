"""Tools that use the usual HTTP libraries."""

import json
import urllib.error
import urllib.request
from typing import Any, Literal

import httpx
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from toolbay import http, tool

Library = Literal["requests", "httpx", "urllib", "toolbay"]


@tool
def get_text(library: Library, url: str, timeout: float = 20) -> str:
    """Gives the text at an address, or the name of the library's own error."""
    try:
        if library == "requests":
            response = requests.get(url, timeout=timeout)
            response.raise_for_status()
            return response.text
        if library == "httpx":
            return httpx.get(url, timeout=timeout, follow_redirects=True).raise_for_status().text
        if library == "urllib":
            with urllib.request.urlopen(url, timeout=timeout) as stream:
                return str(stream.read().decode())
        return http.get(url, params=None, timeout=timeout).text
    except (OSError, httpx.HTTPError) as error:
        return f"{type(error).__module__}.{type(error).__name__}"


@tool
def post_json(library: Library, url: str, document: Any) -> Any:
    params = {"q": "blå bær", "absent": None}
    headers = {"X-Note": "hello"}
    if library == "requests":
        return requests.post(url, params=params, headers=headers, json=document).json()
    if library == "httpx":
        return httpx.post(url, params={"q": params["q"]}, headers=headers, json=document).json()
    if library == "urllib":
        body = json.dumps(document).encode()
        request = urllib.request.Request(f"{url}?q=bl%C3%A5+b%C3%A6r", body, headers)
        return json.load(urllib.request.urlopen(request))
    return http.request("POST", url, params=params, headers=headers, json=document).json()


@tool
def log_in(library: Library, origin: str) -> Any:
    """Takes cookies from one response, and gives the headers of the next request."""
    if library == "requests":
        with requests.Session() as session:
            session.auth = ("ada", "secret")
            session.get(f"{origin}/cookies")
            return session.get(f"{origin}/echo").json()["headers"]
    with httpx.Client(base_url=origin, auth=("ada", "secret")) as client:
        client.get("/cookies")
        return client.get("/echo").json()["headers"]


@tool
def upload(url: str) -> list[str]:
    """Gives the bodies that a server got from a generator, and from a form with a file."""
    pieces = (piece for piece in [b"one\r\n", b"two"])
    chunked = requests.put(url, data=pieces)
    by_requests = requests.post(url, files={"file": ("note.txt", b"a note")})
    by_httpx = httpx.post(url, files={"file": ("note.txt", b"a note")})
    return [chunked.json()["body"], by_requests.json()["body"], by_httpx.json()["body"]]


@tool
def get_with_retries(url: str) -> list[str]:
    session = requests.Session()
    session.mount("http://", HTTPAdapter(max_retries=Retry(total=3, status_forcelist=[503])))
    return [line.decode() for line in session.get(url, stream=True).iter_lines()]


@tool
def read_error_page(url: str) -> tuple[int, str, str]:
    try:
        urllib.request.urlopen(url)
    except urllib.error.HTTPError as error:
        return error.code, error.reason, error.read().decode()
    raise AssertionError("the page was found")


@tool
def get_unguarded(url: str) -> str:
    return requests.get(url).text
