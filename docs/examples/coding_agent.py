"""A terminal coding agent, which works on the files of the current folder.

It asks before a call that may change something: answer /yes or /no. Ctrl-C interrupts it. /undo takes back a turn,
/continue goes on after an interrupt or a crash, and /quit ends it.
"""

import argparse
import asyncio
import re
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client

from warmprefix import Conversation, StreamEvent, ToolCall
from warmprefix_autopilot import Autopilot
from warmprefix_layers import StandardLayers
from warmprefix_mcp import load_tools
from warmprefix_prices import Meter

SERVER = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("workspace_server.py"))])
MAX_STEPS = 50
DIM = "\033[2m{}\033[0m"
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

state: dict[str, list[str]] = {"todo": []}  # The todo layer reads this before every request.
meter = Meter()


def set_todo(items: list[str]) -> str:
    """Replace the list of what is left to do."""
    state["todo"] = items
    return "Noted."


def restore_todo(chat: Conversation) -> None:
    """The state is not saved, but the calls that set it are."""
    state["todo"] = []
    for message in chat.messages:
        for call in message.tool_calls:
            if call.name == "set_todo":
                chat.run_tool(call)


def show(text: str, dim: bool = False) -> None:
    text = CONTROL_CHARACTERS.sub("?", text)  # A model or a file must not be able to steer the terminal.
    print(DIM.format(text) if dim and sys.stdout.isatty() else text, end="", flush=True)


def show_event(event: StreamEvent) -> None:
    if event.call:
        show(f"\n-> {event.call.name} {event.call.arguments_json[:80]}")
    else:
        show(event.text, dim=event.type == "thinking")


def needs_approval(chat: Conversation, call: ToolCall) -> bool:
    """The hints are the server's own word, so go by them only for a server that you trust."""
    may_write = {tool.name for tool in chat.tools if tool.annotations.get("readOnlyHint") is not True}
    return call.name in may_write - {"set_todo"}


async def run_tools(chat: Conversation, answer: str = "") -> bool:
    """False if it stops at a call that needs approval. `answer` is for the one that was waiting."""
    for call in chat.pending_calls:
        if not answer and needs_approval(chat, call):
            show(f"Run {call.name} {call.arguments_json}? Type /yes or /no.\n")
            return False
        result = call.result("The user refused this.", error=True) if answer == "/no" else await chat.arun_tool(call)
        chat.add(result)  # In the journal at once, so a restart does not run it again.
        show(f"<- {call.name}: {result.text[:80]!r}\n", dim=True)
        answer = ""
    return True


async def stream_reply(chat: Conversation) -> None:
    async with chat.astream() as stream:
        try:
            async for event in stream.events():
                show_event(event)
        except asyncio.CancelledError:
            await stream.stop()  # Keeps the answer so far.
            raise
    # A stopped stream may have no usage, and the total is then not known.
    cost = f"at least ${meter.paid_at_least:.4f}" if meter.paid is None else f"${meter.paid:.4f}"
    show(f"\n[{stream.reply.verdict}, {cost} since the start]\n", dim=True)


async def work(chat: Conversation, command: str) -> None:
    if command not in ("/continue", "/yes", "/no"):
        chat.add(command)  # It cancels the calls that are still open.
    elif not await run_tools(chat, answer="" if command == "/continue" else command):
        return
    for _ in range(MAX_STEPS):
        await stream_reply(chat)
        if not chat.pending_calls or not await run_tools(chat):
            return
    show(f"Paused after {MAX_STEPS} steps. Type /continue to go on.\n")


async def interruptibly(job: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(job)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, task.cancel)
    try:
        await task
    except asyncio.CancelledError:
        show("\nInterrupted.\n")


async def converse(chat: Conversation) -> None:
    if chat.pending_calls:
        show(f"Calls still open: {', '.join(call.name for call in chat.pending_calls)}. /continue runs them.\n")
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
    while True:
        show("> ")
        line = await asyncio.to_thread(sys.stdin.readline)  # In a thread, so that the loop can send pings.
        command = line.strip()
        if not line or command == "/quit":
            return
        try:
            if command == "/undo":
                chat.rewind()
                restore_todo(chat)
                show("The last turn is taken back. Files stay as they are.\n")
            elif command in ("/yes", "/no") and not chat.pending_calls:
                show("No call is waiting.\n")
            elif command:
                await interruptibly(work(chat, command))
        except Exception as error:  # What was typed, and every result, is kept.
            show(f"{type(error).__name__}: {error}\n")


def emulated_client(model: str) -> Any:
    from warmprefix_testing import Emulator, Turn

    emulator = Emulator(respond=lambda _: "I am the emulator, and my script has ended. Give a model to go on.")
    calls = [("set_todo", {"items": ["Look at the project"]}), ("list_files", {"path": "."})]
    emulator.script(Turn(thinking="First, what is here?", tool_calls=calls), "I have looked at the project.")
    show("No model was given, so replies are scripted and costs are emulated.\n")
    return emulator.client(model, asynchronous=True)


async def main(given_model: str | None) -> None:
    model = given_model or "anthropic:claude-opus-5-5"
    async with Client(stdio_client(SERVER)) as workspace:
        chat = Conversation(
            model,
            client=None if given_model else emulated_client(model),
            tools=[set_todo, *await load_tools(workspace, defer=True)],
            plugins=[StandardLayers(), meter, Autopilot(recall=True, compact=100_000)],
            mode="task",
            state=state,
            journal=".agent.jsonl" if given_model else None,
        )
        with chat:
            restore_todo(chat)
            await converse(chat)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="such as anthropic:claude-opus-5-5; by default, the emulator")
    asyncio.run(main(parser.parse_args().model))
