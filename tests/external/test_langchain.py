"""examples/langchain_agent.py, run as a program, with a script in the model's place."""

import io
import json
import os
import runpy
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

EXAMPLE = str(ROOT / "examples" / "langchain_agent.py")


class ScriptedModel(GenericFakeChatModel):
    """Searches, calls what it found, and tries to write down the answer."""

    offered: list[str]
    results: list[str]

    def bind_tools(self, tools, **_):
        self.offered = [tool.name for tool in tools]
        return self

    def _generate(self, messages, *args, **kwargs):
        self.results = [message.text for message in messages if message.type == "tool"]
        self.messages = iter([self.next_step()])
        return super()._generate(messages, *args, **kwargs)

    def next_step(self):
        match self.results:
            case []:
                name, arguments = "search_tools", {"query": "sum of numbers"}
            case [found]:
                best = json.loads(found)["tools"][0]["name"]
                name, arguments = "call_tool", {"name": best, "arguments": {"a": 2, "b": 3}}
            case [_, total]:
                name, arguments = "write_file", {"file_path": "total.txt", "content": total}
            case _:
                return AIMessage("That is all.")
        return AIMessage("", tool_calls=[{"id": name, "name": name, "args": arguments}])


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_agent_finds_a_deferred_tool_and_is_stopped_for_approval(
    home, tmp_path, monkeypatch, capfd, answer
):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    home.install("add", "files")
    plugins = {
        "add": {"deferred": True},
        "files": {"tools": {"write_file": {"requires_approval": True}}},
    }
    home.config.write_text(json.dumps({"plugins": plugins}))
    home.run("grant", "files", "--folder", f"workspace={workspace}", "--yes")

    model = ScriptedModel(messages=iter([]), offered=[], results=[])
    monkeypatch.setattr("langchain.agents.factory.init_chat_model", lambda *_, **__: model)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(home.binary).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "scripted", "Write down the sum of 2 and 3."])
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    runpy.run_path(EXAMPLE, run_name="__main__")

    assert "add" not in model.offered
    printed = capfd.readouterr().out
    assert printed.count("Allow `write_file` to run?") == 1
    assert printed.endswith("That is all.\n")
    if answer == "y":
        assert (workspace / "total.txt").read_text() == "5"
    else:
        assert model.results[-1].startswith("PERMISSION_DENIED: ")
        assert not (workspace / "total.txt").exists()
