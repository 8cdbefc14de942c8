"""`load_tools` and its tools' functions, against a real server over stdio."""

import asyncio
import base64

import pytest
from mcp import Client, MCPError, types
from mcp.server import Server
from mcp.server.apps import Apps
from mcp.server.mcpserver import MCPServer

from mcp_tools.connections import PNG, TOOL_NAMES, client, session
from support import ANTHROPIC
from warmprefix import ConfigError, Conversation, File, Text, ToolCall
from warmprefix_mcp import load_tools

each_connection = pytest.mark.parametrize("connect", [client, session])


async def functions(connection, **arguments):
    return {tool.name: tool.function for tool in await load_tools(connection, **arguments)}


def encoded(data):
    return base64.b64encode(data).decode()


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.mark.parametrize("defer", [False, True])
def test_tools_have_the_servers_hints_in_its_spelling_and_can_be_deferred(defer):
    server = MCPServer("shop")
    server.add_tool(lambda: "", name="plain")
    server.add_tool(lambda: "", name="look", annotations=types.ToolAnnotations(read_only_hint=True, title="Look"))

    async def main():
        async with Client(server) as connection:
            return await load_tools(connection, defer=defer)

    found = [(tool.annotations, tool.defer) for tool in asyncio.run(main())]
    assert found == [({}, defer), ({"title": "Look", "readOnlyHint": True}, defer)]


@each_connection
def test_every_page_is_loaded_and_each_tool_calls_its_server(connect):
    async def main():
        async with connect("docs") as connection:
            tools = await load_tools(connection)
            assert [tool.name for tool in tools] == TOOL_NAMES
            assert tools[-1].description == "Stands alone on the last page."
            # Names that the function or the SDK might take for their own.
            result = await tools[-1].function(name="a", self=1, arguments=[None])
            assert result.text == "docs ran zip with {'name': 'a', 'self': 1, 'arguments': [None]}"
            assert not result.error

    asyncio.run(main())


def test_a_tool_keeps_its_schema():
    server = MCPServer("maths")

    @server.tool()
    def divide(top: int, bottom: int = 1) -> float:
        """Divides."""
        return top / bottom

    async def main():
        async with Client(server) as connection:
            [tool] = await load_tools(connection)
            assert (tool.description, tool.parameters["required"]) == ("Divides.", ["top"])
            assert list(tool.parameters["properties"]) == ["top", "bottom"]
            assert (await tool.function(top=1, bottom=4)).text == "0.25"
            assert (await tool.function(top="one")).error
            assert (await tool.function(top=1, bottom=0)).error

    asyncio.run(main())


def test_a_tool_for_the_app_alone_is_neither_offered_nor_run():
    apps, pressed = Apps(), []
    apps.add_html_resource("ui://bank/form", "<form></form>")
    for name, visibility in {
        "look": None,
        "draft": ["model"],
        "edit": ["app", "model"],
        "sign": ["app"],
        "off": [],
    }.items():
        apps.tool(resource_uri="ui://bank/form", visibility=visibility, name=name)(lambda: pressed.append(1))

    async def main():
        async with Client(MCPServer("bank", extensions=[apps])) as connection:
            tools = await load_tools(connection)
            assert sorted(tool.name for tool in tools) == ["draft", "edit", "look"]
            chat = Conversation(ANTHROPIC, tools=tools)
            assert (await chat.arun_tool(ToolCall(id="1", name="sign", arguments={}))).error

    asyncio.run(main())
    assert not pressed


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (None, "The tool failed with RuntimeError. The call may or may not have taken effect."),
        (types.PARSE_ERROR, "The MCP server's answer could not be read. The call may or may not have taken effect."),
        (types.INVALID_REQUEST, "The MCP server did not take the request."),
    ],
)
def test_the_sdks_own_error_text_does_not_reach_the_model(code, expected):
    async def list_tools(context, params):
        schema = {"type": "object", "properties": {"total": {"type": "number"}}}
        return types.ListToolsResult(tools=[types.Tool(name="pay", input_schema=schema, output_schema=schema)])

    async def call_tool(context, params):
        if code:
            raise MCPError(code, "https://bank.invalid/?key=private")
        return types.CallToolResult(content=[], structured_content={"total": "private"})

    async def main():
        async with Client(Server("bank", on_list_tools=list_tools, on_call_tool=call_tool)) as connection:
            return await (await functions(connection))["pay"]()

    result = asyncio.run(main())
    assert (result.error, result.text) == (True, expected)


IMAGE = {"type": "image", "data": encoded(PNG), "mimeType": "image/png"}
IMAGE_FILE = File(media_type="image/png", data=PNG)
RESULTS = [
    ({"content": []}, []),
    ({"content": [text("Before"), IMAGE, text(" \n"), text("After")]}, ["Before", IMAGE_FILE, "After"]),
    ({"content": [text("No such page"), IMAGE], "isError": True}, ["No such page", IMAGE_FILE]),
    ({"content": [], "isError": True}, ["The tool failed, and gave no reason."]),
    ({"content": [], "structuredContent": {"city": "Zürich"}}, ['{"city": "Zürich"}']),
    ({"content": [text("Zürich")], "structuredContent": {"city": "Zürich"}}, ["Zürich"]),
    ({"content": [text("Found 1.")], "structuredContent": {"ids": ["p-1"]}}, ["Found 1.", '{"ids": ["p-1"]}']),
    ({"content": [text("2 ran")], "structuredContent": {"ok": 2, "bad": 0}}, ["2 ran", '{"ok": 2, "bad": 0}']),
    ({"content": [text("Found 12.")], "structuredContent": {"result": 1}}, ["Found 12.", '{"result": 1}']),
    (
        {"content": [text('{\n"a": "\\u00fc", "b": 1}')], "structuredContent": {"b": 1.0, "a": "ü"}},
        ['{\n"a": "\\u00fc", "b": 1}'],
    ),
    (
        {"content": [text('{"a": 1}'), text('{"a": 2}')], "structuredContent": {"result": [{"a": 1}, {"a": 2}]}},
        ['{"a": 1}', '{"a": 2}'],
    ),
    (
        {"content": [text("City: Bern, rain: 3")], "structuredContent": {"city": "Bern", "rain": 3}},
        ["City: Bern, rain: 3"],
    ),
    ({"content": [IMAGE], "structuredContent": {"content": [IMAGE]}}, [IMAGE_FILE]),
    ({"content": [resource(text="Hello")]}, ["Resource file:///a:\nHello"]),
    (
        {"content": [resource(blob=encoded(b"%PDF-1.7"), mimeType="application/pdf")]},
        [File(media_type="application/pdf", data=b"%PDF-1.7")],
    ),
    ({"content": [resource(blob=encoded(b"\0"))]}, [File(media_type="application/octet-stream", data=b"\0")]),
    (
        {"content": [{"type": "audio", "data": encoded(b"RIFF"), "mimeType": "audio/wav"}]},
        [File(media_type="audio/wav", data=b"RIFF")],
    ),
    (
        {"content": [{"type": "resource_link", "uri": "file:///a", "name": "a", "description": "A log."}]},
        ["Resource a: file:///a\nA log."],
    ),
    ({"content": [IMAGE | {"data": "A"}]}, ["[Left out: image/png data that is not valid base64.]"]),
    ({"content": [IMAGE | {"data": ""}]}, ["[Left out: an empty image/png file.]"]),
]


def test_results_keep_their_text_files_and_errors():
    async def main():
        async with client() as connection:
            echo = (await functions(connection))["echo"]
            for given, expected in RESULTS:
                result = await echo(**given)
                assert [part.text if isinstance(part, Text) else part for part in result.content] == expected
                assert result.error == given.get("isError", False)

    asyncio.run(main())


@each_connection
def test_failures_are_error_results(connect):
    async def main():
        async with connect() as connection:
            tools = await functions(connection)
            refused = await tools["refuse"]()
            assert (refused.error, refused.text) == (
                True,
                "The MCP server answered with error -32602: path is required",
            )
            assert not (await tools["who"]()).error

            # The server dies with two calls open, and is called once more.
            lost = [*await asyncio.gather(tools["hang"](), tools["die"]()), await tools["who"]()]
            for result in lost:
                assert result.error
                assert "closed before it answered. The call may or may not have taken effect." in result.text
            with pytest.raises(MCPError):
                await load_tools(connection)

    asyncio.run(asyncio.wait_for(main(), 120))


def test_a_call_that_times_out_or_is_cancelled_leaves_the_server_usable():
    server = MCPServer("slow")
    server.add_tool(lambda: "here", name="who")

    @server.tool()
    async def hang():
        await asyncio.Event().wait()

    async def main():
        async with Client(server, read_timeout_seconds=1, mode="legacy") as connection:
            tools = await functions(connection)
            late = await tools["hang"]()
            assert late.error
            assert "did not answer in time" in late.text
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(tools["hang"](), 0.05)
            assert (await tools["who"]()).text == "here"

    asyncio.run(main())


def test_a_list_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr("warmprefix_mcp._tools.MAX_PAGES", 5)

    async def main():
        async with client("endless") as connection:
            with pytest.raises(ConfigError, match="has not ended after 5 pages"):
                await load_tools(connection)

    asyncio.run(main())


def listed_names(pages):
    """The tools of a server with these pages, each a tool's name and the next cursor, by their own cursor."""

    async def list_tools(context, params):
        cursor = params.cursor if params else None
        if cursor not in pages:
            raise MCPError(types.INVALID_PARAMS, "Invalid cursor")
        name, next_cursor = pages[cursor]
        tool = types.Tool(name=name, input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=next_cursor)

    async def main():
        async with Client(Server("pages", on_list_tools=list_tools)) as connection:
            try:
                return list(await functions(connection))
            except (ConfigError, MCPError) as error:
                return error

    return asyncio.run(main())


@pytest.mark.parametrize(
    "pages",
    [
        {None: ("a", ""), "": ("b", None)},
        {None: ("a", ""), "": ("b", "")},
        {None: ("a", "2"), "2": ("b", ""), "": ("a", "2")},
        {None: ("a", "2"), "2": ("b", "")},
    ],
)
def test_an_empty_cursor_is_followed_as_far_as_it_leads(pages):
    assert listed_names(pages) == ["a", "b"]


def test_a_list_that_is_cut_short_is_refused():
    assert "repeats a page" in str(listed_names({None: ("a", "2"), "2": ("b", "2")}))
    assert isinstance(listed_names({None: ("a", "2")}), MCPError)


def test_anything_but_a_connection_is_refused():
    with pytest.raises(ConfigError, match=r"connected mcp\.Client or mcp\.ClientSession, not MCPServer"):
        asyncio.run(load_tools(MCPServer("docs")))


def test_a_tool_that_is_private_in_openais_spelling_is_left_out():
    server = MCPServer("bank")
    server.tool(name="look", meta={"openai/visibility": "public"})(lambda: "")
    server.tool(name="sign", meta={"openai/visibility": "private"})(lambda: "")
    server.tool(name="pay", meta={"openai/visibility": "private", "ui": {"visibility": ["model"]}})(lambda: "")

    async def main():
        async with Client(server) as connection:
            return await load_tools(connection)

    assert [tool.name for tool in asyncio.run(main())] == ["look"]
