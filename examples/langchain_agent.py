"""A LangChain agent whose tools come from Toolbay.

    pip install "langchain[mcp,anthropic]"
    python examples/langchain_agent.py anthropic:claude-sonnet-5 "What time is it in Tokyo?"

It starts the `toolbay` on PATH. When a tool needs approval, the run stops and asks on the terminal.
"""

import argparse
import asyncio
import os

from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.chat_models import BaseChatModel
from langchain.mcp import MCPAdapter
from langchain.mcp.elicitation import MCPElicitationInterrupt, MCPElicitationResume
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command


def ask(interrupt: MCPElicitationInterrupt) -> MCPElicitationResume:
    """Puts Toolbay's questions to the user."""
    answers: MCPElicitationResume = {"responses": {}}
    for question in interrupt["requests"]:
        if input(f"{question['message']}\n[y/N] ").strip().lower() in ("y", "yes"):
            answers["responses"][question["key"]] = {"action": "accept"}
        else:
            answers["responses"][question["key"]] = {"action": "decline"}
    return answers


async def run(model: str | BaseChatModel, task: str) -> None:
    """Works on `task`, and prints the conversation."""
    # A server inherits few variables unless it is given them.
    settings = {name: value for name, value in os.environ.items() if name.startswith("TOOLBAY_")}
    server = StdioTransport("toolbay", ["serve"], env=settings, keep_alive=False)
    async with MCPAdapter(server) as toolbay:
        # The checkpointer holds the run while the user decides.
        agent = create_agent(model, await toolbay.list_tools(), checkpointer=InMemorySaver())
        thread: RunnableConfig = {"configurable": {"thread_id": "example"}}
        state = await agent.ainvoke({"messages": [{"role": "user", "content": task}]}, thread)
        while interrupts := state.get("__interrupt__"):
            answers = {interrupt.id: ask(interrupt.value) for interrupt in interrupts}
            state = await agent.ainvoke(Command(resume=answers), thread)
    for message in state["messages"]:
        message.pretty_print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Give a task to an agent with Toolbay's tools.")
    parser.add_argument("model", help="a LangChain model name, as PROVIDER:MODEL")
    parser.add_argument("task")
    options = parser.parse_args()
    asyncio.run(run(options.model, options.task))
