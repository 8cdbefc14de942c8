"""A real stdio server's tools in a conversation, on each API."""

import asyncio
import base64

import pytest

from manual import reader_environment
from mcp_tools.connections import PNG, client, session
from support import ANTHROPIC, MODELS, RULES, breaks, sent
from warmprefix import ConfigError, Conversation, Layer, WarmprefixError
from warmprefix_mcp import load_tools
from warmprefix_testing import Emulator, Turn, assert_prefix_stable


@pytest.fixture
def emulator(tmp_path, monkeypatch):
    strict = Emulator()
    with reader_environment(strict, tmp_path, monkeypatch):
        yield strict
    assert not strict.refusals


def start(model, tools, **arguments):
    return Conversation(model, layers=[Layer(id="rules", render=RULES)], tools=tools, **arguments)


async def step(emulator, chat, *calls):
    """Has the model make these calls, runs them together, and sends their results."""
    emulator.script(Turn(tool_calls=list(calls)), "Done.")
    reply = await chat.asend("Go on")
    results = await asyncio.gather(*map(chat.arun_tool, reply.tool_calls))
    assert [result.call_id for result in results] == [call.id for call in reply.tool_calls]
    for result in results:
        chat.add(result)
    assert (await chat.asend()).text == "Done."
    return results


def test_every_kind_of_result_can_be_sent_to_every_api(emulator):
    image = {"type": "image", "data": base64.b64encode(PNG).decode(), "mimeType": "image/png"}
    audio = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
    table = {"type": "resource", "resource": {"uri": "file:///a", "blob": "bmFtZSxhZ2U=", "mimeType": "text/csv"}}
    binary = {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAE="}}

    async def main():
        async with client() as connection:
            tools = await load_tools(connection)
            for model in MODELS:
                chat = start(model, tools)
                results = await step(
                    emulator,
                    chat,
                    ("echo", {"content": [image]}),
                    ("echo", {"content": [image], "isError": True}),
                    ("echo", {"content": [audio, table, binary]}),
                    ("echo", {"content": []}),
                    ("refuse", {}),
                )
                assert [result.error for result in results] == [False, True, False, False, True]
                assert image["data"][:20] in sent(emulator), model
                assert "path is required" in sent(emulator), model
                assert_prefix_stable(chat)

    asyncio.run(main())


def test_colliding_names_are_refused_and_prefixes_keep_them_apart(emulator):
    async def main():
        async with client("docs") as docs, session("web") as web:
            with pytest.raises(ConfigError, match="Two different tools are named 'echo'"):
                start(ANTHROPIC, [*await load_tools(docs), *await load_tools(web)])

            tools = [*await load_tools(docs, prefix="docs_"), *await load_tools(web, prefix="web_")]
            chat = start(ANTHROPIC, tools)
            [dotted] = [tool["name"] for tool in (await chat.apreview("Hi"))["tools"] if "web_files" in tool["name"]]
            results = await step(emulator, chat, ("docs_who", {}), ("web_who", {}), (dotted, {}))
            assert [result.text for result in results] == [
                "docs ran who with {}",
                "web ran who with {}",
                "web ran files.read with {}",
            ]

    asyncio.run(main())


def test_a_server_that_dies_in_a_call_loses_neither_the_conversation_nor_its_cache(emulator):
    async def main():
        async with client("first") as connection:
            chat = start(ANTHROPIC, await load_tools(connection), journal="run.jsonl")
            [lost] = await step(emulator, chat, ("die", {}))
            assert lost.error
            assert "may or may not have taken effect" in sent(emulator)

        async with client("second") as connection:
            chat.set_tools(await load_tools(connection))
            [result] = await step(emulator, chat, ("who", {}))
            assert result.text == "second ran who with {}"
            assert breaks(chat) == []
            chat.close()

            reopened = start(ANTHROPIC, reversed(await load_tools(connection)), journal="run.jsonl")
            [result] = await step(emulator, reopened, ("who", {}))
            assert result.text == "second ran who with {}"
            assert breaks(reopened) == []

            emulator.script(Turn(tool_calls=[("who", {})]))
            [call] = (await reopened.asend("Again")).tool_calls
            with pytest.raises(WarmprefixError, match="arun_tool"):
                reopened.run_tool(call)
            reopened.close()

    asyncio.run(main())
