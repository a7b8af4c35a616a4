"""Write a Toolbay tool as one function with type hints and a docstring.

from toolbay import tool

@tool
def add(a: float, b: float) -> float:
    "Add two numbers."
    return a + b
"""

from toolbay import http, key_value
from toolbay._host import CallError, Context, Folder, call, context, log, progress
from toolbay._tools import Media, Output, tool
from toolbay._types import InvalidArguments

__all__ = [
    "CallError",
    "Context",
    "Folder",
    "InvalidArguments",
    "Media",
    "Output",
    "call",
    "context",
    "http",
    "key_value",
    "log",
    "progress",
    "tool",
]
