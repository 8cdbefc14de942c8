"""Tools, files and turns that the API would refuse go out mended, and the caller keeps the originals."""

import json

import pytest

from providers.anthropic_support import Server, call, every_way, plain_and_streamed, response, send, text, thinking
from support import ANTHROPIC, TOOLS, breaks, results
from warmprefix import Conversation, File, Message, Text, Tool, ToolCall

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
NO_CONTENT = text("(no content)")


def wire_tool(tool):
    server = Server()
    server.chat(tools=[tool]).send("hi")
    return server.bodies[0]["tools"][0]


@every_way
@pytest.mark.parametrize("name", ["files.read", "größe", "n" * 200])
def test_a_tools_name_is_respelled_and_comes_back(way, name):
    wire_name = wire_tool(Tool(name=name))["name"]
    server = Server(response(call(wire_name), stop="tool_use"))
    forced = {"tool_choice": {"type": "tool", "name": name}}
    chat = server.chat(way, model="anthropic:claude-opus-5", tools=[Tool(name=name)], options=forced)
    assert send(chat, way, "go").tool_calls[0].name == name != wire_name
    send(chat, way, results(chat))
    assert server.content(1)[0]["name"] == server.bodies[-1]["tool_choice"]["name"] == wire_name
    assert breaks(chat) == []


ODATA = Tool(name="query", parameters={"properties": {"$filter": {}, "top": {}}, "required": ["$filter"]})


@every_way
@pytest.mark.parametrize("added_later", [False, True])
def test_a_parameters_name_is_respelled_and_comes_back(way, added_later):
    schema = wire_tool(ODATA)["input_schema"]
    wire_name, _ = schema["properties"]
    assert schema["required"] == [wire_name]
    made = call("query", input={wire_name: "age gt 3", "top": 1})
    server = Server(response(text("Hi.")), response(made, stop="tool_use"))
    chat = server.chat(way, tools=TOOLS if added_later else [ODATA])
    send(chat, way, "hi")
    chat.set_tools([ODATA])
    assert send(chat, way, "go").tool_calls[0].arguments == {"$filter": "age gt 3", "top": 1}
    chat = Conversation.loads(chat.dumps(), client=server.client())
    chat.send(results(chat))
    assert server.content(-2) == [made]
    assert breaks(chat) == []


def test_a_streamed_call_has_the_callers_parameter_names():
    wire_name, _ = wire_tool(ODATA)["input_schema"]["properties"]
    chat = Server(response(call("query", input={wire_name: "x"}), stop="tool_use")).chat(tools=[ODATA])
    with chat.stream("go") as stream:
        assert [event.call.arguments for event in stream.events() if event.call] == [{"$filter": "x"}]


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
def test_a_combinator_at_a_schemas_root_is_flattened(keyword):
    branches = [{"properties": {"id": {"type": "integer"}}}, {"properties": {"name": {"type": "string"}}}]
    schema = wire_tool(Tool(name="find", parameters={keyword: branches}))["input_schema"]
    assert (schema["type"], list(schema["properties"])) == ("object", ["id", "name"])


def strict_tool(parameter, **fields):
    return Tool(name="find", strict=True, parameters={"type": "object", "properties": {"n": parameter}, **fields})


def test_a_strict_tool_that_the_api_takes_goes_as_it_is():
    tool = strict_tool({"type": "string", "pattern": "^a"}, additionalProperties=False)
    assert wire_tool(tool)["input_schema"] == tool.parameters


def test_a_strict_tools_bounds_are_said_in_words():
    sent = wire_tool(strict_tool({"type": "integer", "minimum": 1}))
    assert sent["strict"] is True
    assert sent["input_schema"]["properties"]["n"] == {
        "type": "integer",
        "description": 'Must also satisfy: {"minimum": 1}',
    }


def test_a_tool_that_cannot_be_enforced_is_not_strict():
    tool = strict_tool({"type": "object"})
    sent = wire_tool(tool)
    assert ("strict" in sent, sent["input_schema"]) == (False, tool.parameters)


@every_way
@pytest.mark.parametrize(
    ("blocks", "replayed"),
    [
        ([], [NO_CONTENT]),
        ([text(" \n")], [NO_CONTENT]),
        ([thinking()], [thinking(), NO_CONTENT]),
        ([text("So."), thinking()], [text("So."), thinking(), NO_CONTENT]),
        ([text(""), text("Done."), text("\n")], [text("Done.")]),
        ([text("One."), text(" "), text("Two.")], [text("One."), text(" "), text("Two.")]),
        ([thinking(), text("\n\n"), thinking(), text("So.")], [thinking(), text("\n\n"), thinking(), text("So.")]),
        ([thinking(), text(""), thinking(), text("So.")], [thinking(), text(" "), thinking(), text("So.")]),
    ],
)
def test_any_reply_can_be_sent_again(way, blocks, replayed):
    server = Server(response(*blocks))
    chat = server.chat(way)
    send(chat, way, "go")
    send(chat, way, "more")
    assert server.content(1) == replayed


@plain_and_streamed
@pytest.mark.parametrize("name", ["", "<|call|> grep" * 30])
def test_a_call_with_an_impossible_name_can_be_sent_again(way, name):
    server = Server(response(call(name), stop="tool_use"))
    chat = server.chat(way)
    assert send(chat, way, "go").tool_calls[0].name == name
    assert send(chat, way, results(chat)).text == "OK."


def test_another_providers_call_ids_are_respelled_alike_in_call_and_result():
    made = ToolCall(id="functions.grep:0", name="grep")
    server = Server()
    server.chat(history=[Message(role="user", parts=[Text(text="go")]), Message(role="assistant", parts=[made])]).send(
        [made.result("done")]
    )
    assert server.content(1)[0]["id"] == server.content(2)[0]["tool_use_id"] != made.id


@pytest.mark.parametrize(
    ("file", "kind", "holds"),
    [
        (File(media_type="image/jpeg", data=PNG), "image", '"image/png"'),
        (File(media_type="application/octet-stream", data=b"%PDF-1.7 ..."), "document", '"application/pdf"'),
        (File(media_type="text/csv", data=b"a,b"), "document", '"data": "a,b"'),
        (File(media_type="application/json", data=b"[1, 2]"), "text", "[1, 2]"),
        (File(media_type="image/svg+xml", data=b"<svg/>"), "text", "<svg/>"),
        (File(media_type="audio/wav", data=b"\0\1", name="a.wav"), "text", "a.wav (audio/wav) was left out"),
        (File(media_type="text/plain", data=b""), "text", "is empty"),
        (
            File(media_type="image/png", data=b"<html><body>403 Forbidden: access denied</body></html>"),
            "text",
            "left out",
        ),
        (File(media_type="image/png", url="gs://bucket/a.png"), "text", "was left out"),
    ],
)
def test_a_file_goes_as_what_it_is_or_as_text(file, kind, holds):
    server = Server()
    chat = server.chat()
    chat.send([file])
    (block,) = server.content(0)
    assert block["type"] == kind
    assert holds in json.dumps(block)
    assert chat.messages[0].parts == (file,)


@pytest.mark.parametrize(
    ("content", "kinds", "flagged"),
    [
        ("Failed.", ["text"], True),
        (" ", None, True),
        (File(media_type="image/png", data=PNG), ["text", "image"], False),
    ],
)
def test_a_failed_result_always_says_so(content, kinds, flagged):
    server = Server(response(call(), stop="tool_use"))
    chat = server.chat()
    chat.send([chat.send("go").tool_calls[0].result(content, error=True)])
    (result,) = server.content(2)
    assert result.get("is_error", False) == flagged
    assert result["content"] == "(error)" if kinds is None else [block["type"] for block in result["content"]] == kinds


@every_way
@pytest.mark.parametrize(
    ("model", "words", "last_role"),
    [
        (ANTHROPIC, "Half", "user"),
        ("anthropic:claude-haiku-4-5", "Half", "assistant"),
        ("anthropic:claude-haiku-4-5", "Half ", "user"),
    ],
)
def test_sending_nothing_is_a_prefill_only_where_that_is_taken(way, model, words, last_role):
    server = Server(response(text(words), stop="max_tokens"))
    chat = server.chat(way, model=model)
    send(chat, way, "go")
    send(chat, way)
    assert server.bodies[-1]["messages"][-1]["role"] == last_role
