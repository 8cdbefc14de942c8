import asyncio
import datetime
import functools
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from support import ANTHROPIC, MODELS, breaks, calling, reads_all, sent, start
from warmprefix import (
    Config,
    ConfigError,
    Conversation,
    ConversationError,
    File,
    Layer,
    Tool,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
)


def grep(path: str, limit: int = 10) -> str:
    """Search the project."""
    return f"{limit} lines of {path}"


async def fetch(url: str) -> dict:
    await asyncio.sleep(0)
    return {"url": url}


def call(name, **arguments):
    return ToolCall(id="c1", name=name, arguments=arguments)


def with_tools(*tools, **arguments):
    return Conversation(ANTHROPIC, tools=tools, **arguments)


def offered(chat):
    return {tool["name"]: tool for tool in chat.preview("hi")["tools"]}


@pytest.mark.parametrize("model", MODELS)
def test_a_loop_over_a_function(emulator, model):
    chat = start(emulator, model, tools=[grep])
    emulator.script(calling("grep", "grep"), "Done.")
    for each in chat.send("go").tool_calls:
        chat.add(chat.run_tool(each))
    assert chat.send().text == "Done."
    assert sent(emulator).count("10 lines of a.py") == 2
    assert "Search the project." in sent(emulator)
    assert reads_all(emulator)


def test_the_schema_and_the_arguments_follow_the_signature():
    class Place(BaseModel):
        city: str

    def book(
        day: datetime.date, /, place: Place, *, json: Annotated[Literal["a", "b"], Field(description="Kind")] = "a"
    ):
        return f"{day.year} {place.city} {json}"

    chat = with_tools(book)
    schema = offered(chat)["book"]["input_schema"]
    assert list(schema["properties"]) == ["day", "place", "json"]
    assert schema["required"] == ["day", "place"]
    assert schema["properties"]["json"] == {"default": "a", "description": "Kind", "enum": ["a", "b"], "type": "string"}
    assert chat.run_tool(call("book", day="2026-01-02", place={"city": "Oslo"})).text == "2026 Oslo a"


def test_methods_and_partials_hide_what_is_bound():
    class Shop:
        def price(self, item: str) -> int:
            return len(item)

    chat = with_tools(Shop().price, functools.partial(grep, limit=3))
    assert [list(tool["input_schema"]["properties"]) for tool in offered(chat).values()] == [["path"], ["item"]]
    assert chat.run_tool(call("grep", path="a")).text == "3 lines of a"
    assert chat.run_tool(call("grep", path="a", limit=99)).error


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (call("find"), "no tool 'find'. The tools are: divide, grep"),
        (call("grep"), "path: Field required"),
        (call("grep", path="a", limit="many"), "limit: Input should be a valid integer"),
        (call("grep", path="a", depth=1), "depth: unknown key"),
        (ToolCall.parse("c1", "grep", '{"path'), "not a valid JSON object"),
        (call("divide", by=0), "ZeroDivisionError"),
    ],
)
def test_the_models_mistakes_become_results(bad, told):
    def divide(by: int):
        return 1 / by

    chat = with_tools(grep, divide)
    for result in (chat.run_tool(bad), asyncio.run(chat.arun_tool(bad))):
        assert (result.error, result.call_id) == (True, "c1")
        assert told in result.text


@pytest.mark.parametrize("run", [Conversation.run_tool, lambda chat, call: asyncio.run(chat.arun_tool(call))])
def test_the_model_reads_only_a_tool_errors_text(run, caplog):
    def look_up(order: int):
        if order == 7:
            raise ToolError("There is no order 7.")
        raise ConnectionError("could not reach postgresql://shop:hunter2@db/orders")

    chat = with_tools(look_up)
    expected = run(chat, call("look_up", order=7))
    assert (expected.text, expected.error, caplog.records) == ("There is no order 7.", True, [])

    unexpected = run(chat, call("look_up", order=8))
    assert (unexpected.text, unexpected.error) == ("The tool failed with ConnectionError.", True)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "hunter2" in caplog.text


@pytest.mark.parametrize("asynchronous", [True, False])
def test_slow_tools_hold_up_no_other_users_layers_tools_or_requests(emulator, asynchronous):
    finished = threading.Event()
    busy = with_tools(Tool(name="wait", function=lambda: finished.wait(60)))
    user = Layer(id="user", render=lambda _: "The user is new.")
    other = start(emulator, ANTHROPIC, user, tools=[grep], asynchronous=asynchronous)

    async def serve_other():
        await other.asend("Hello")
        return await other.arun_tool(call("grep", path="a"))

    async def main():
        slow = [asyncio.create_task(busy.arun_tool(call("wait"))) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(serve_other(), 30)
        finally:
            finished.set()
            await asyncio.gather(*slow)

    assert asyncio.run(main()).text == "10 lines of a"


def test_a_tool_that_runs_off_an_iterator_gives_an_error_result():
    chat = with_tools(Tool(name="first", function=lambda: next(iter([]))))
    assert "StopIteration" in chat.run_tool(call("first")).text
    assert "StopIteration" in asyncio.run(asyncio.wait_for(chat.arun_tool(call("first")), 30)).text


def test_the_programmers_mistakes_raise():
    chat = with_tools(fetch, Tool(name="declared"))
    with pytest.raises(ConversationError, match="arun_tool"):
        chat.run_tool(call("fetch", url="u"))
    with pytest.raises(ConfigError, match="has no function"):
        chat.run_tool(call("declared"))
    assert asyncio.run(chat.arun_tool(call("fetch", url="u"))).text == '{"url": "u"}'


def test_interrupts_and_cancellation_pass_through():
    def interrupted():
        raise KeyboardInterrupt

    async def slow():
        await asyncio.Event().wait()

    chat = with_tools(interrupted, slow)
    with pytest.raises(KeyboardInterrupt):
        chat.run_tool(call("interrupted"))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(chat.arun_tool(call("slow")), 0.01))


def no_schema(connection: asyncio.Event): ...
def any_number(*paths: str): ...
def undefined(item: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize("function", [no_schema, any_number, undefined, lambda path: path])
def test_a_function_without_a_schema_is_refused(function):
    with pytest.raises(ConfigError, match=r"has no schema|has no name"):
        with_tools(function)


@dataclass
class Row:
    day: datetime.date


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, "null"), ([1, "é"], '[1, "é"]'), (Row(datetime.date(2026, 1, 2)), '{"day": "2026-01-02"}')],
)
def test_values_become_json(value, text):
    assert with_tools(Tool(name="get", function=lambda: value)).run_tool(call("get")).text == text


def test_a_function_may_give_files_or_a_whole_result():
    image = File(media_type="image/png", data=b"png")
    failed = ToolResult(call_id="", content="No.", error=True)
    chat = with_tools(Tool(name="look", function=lambda: ["Here:", image]), Tool(name="fail", function=lambda: failed))
    assert chat.run_tool(call("look")).content[1] == image
    assert chat.run_tool(call("fail")) == call("fail").result("No.", error=True)


def test_functions_are_passed_again_after_a_load(emulator):
    chat = start(emulator, ANTHROPIC, tools=[grep])
    emulator.script(calling())
    [pending] = chat.send("go").tool_calls
    with pytest.raises(ConfigError, match="not saved"):
        Conversation.loads(chat.dumps()).run_tool(pending)
    again = Conversation.loads(chat.dumps(), tools=[grep], client=emulator.client(ANTHROPIC))
    assert again.dumps() == chat.dumps()
    assert again.send(again.run_tool(pending)).verdict == "hit"
    assert not breaks(again)


class Searching:
    @hookimpl
    def register_tools(self, config):
        return [functools.partial(grep, limit=config.plugins.get("search", {}).get("limit", 1))]


def test_a_plugins_tool_stays_through_set_tools_and_gives_way_to_the_users():
    chat = with_tools(fetch, plugins=[Searching()])
    chat.set_tools([])
    assert list(offered(chat)) == ["grep"]
    chat.set_tools([grep])
    assert chat.run_tool(call("grep", path="a")).text == "10 lines of a"
    chat.set_tools([])
    assert chat.run_tool(call("grep", path="a")).text == "1 lines of a"


def test_a_plugins_tool_follows_the_plugin_across_loads():
    saved = with_tools(fetch, plugins=[Searching()]).dumps()
    assert list(offered(Conversation.loads(saved, tools=[]))) == ["grep"]
    without = Conversation.loads(saved, plugins=[])
    assert list(offered(without)) == ["fetch", "grep"]
    without.rebuild()
    assert list(offered(without)) == ["fetch"]
    assert Conversation.loads(saved, plugins=[Searching()]).dumps() == saved


def test_a_plugins_settings_reach_it_and_are_never_saved():
    config = Config(plugins={"search": {"limit": 7, "key": "SECRET"}})
    chat = with_tools(plugins=[Searching()], config=config)
    assert chat.fork().run_tool(call("grep", path="a")).text == "7 lines of a"
    assert "SECRET" not in chat.dumps() + repr(config)
    assert len({config, config}) == 1
