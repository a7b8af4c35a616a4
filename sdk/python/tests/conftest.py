import pytest

from toolbay import _tools


@pytest.fixture(autouse=True)
def empty_registry():
    _tools._registry.clear()
