"""Tools written as a newcomer would write them, for test_ordinary_python.py."""

import async_tools
import http_tools
import key_value_tools
import library_tools

__all__ = ["async_tools", "http_tools", "key_value_tools", "library_tools"]
