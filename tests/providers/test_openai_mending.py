"""What a server would refuse is respelled on the wire, and nowhere else."""

import json
import re

import openai
import pytest

from support import CHAT, RESPONSES, canned, events, results, start
from warmprefix import Conversation, File, Message, Opaque, PromptCacheHint, Request, Text, Tool, ToolCall
from warmprefix_openai import ChatCompletionsAdapter, ResponsesAdapter
from warmprefix_testing import Turn

PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)
JPEG = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00" + bytes(32)
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "phase": "final_answer",
    "content": [{"type": "output_text", "text": "Fine."}],
}


def response(*output):
    return {"status": "completed", "output": list(output)}


def after_a_call(model, call_id="call_1", name="grep", **arguments):
    history = [
        {"role": "user", "content": "go"},
        Message(role="assistant", parts=(ToolCall(id=call_id, name=name),)),
    ]
    return Conversation(model, history=history, **arguments)


def wire_ids(body):
    return re.findall(r'"(?:id|call_id|tool_call_id)": "([^"]*)"', json.dumps(body))


def adapter_for(model):
    provider, _, name = model.partition(":")
    return (ResponsesAdapter if provider == "openai" else ChatCompletionsAdapter)(name)


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
@pytest.mark.parametrize("name", ["pantry.list", "garde-manger/déjà", "x" * 65])
def test_a_tool_has_one_legal_name_everywhere(model, name):
    choice = {"type": "function", "name": name} if model == RESPONSES else {"function": {"name": name}}
    chat = after_a_call(model, name=name, tools=[Tool(name=name)], options={"tool_choice": choice})
    names = re.findall(r'"name": "([^"]*)"', json.dumps(chat.preview(results(chat))))
    assert names == [adapter_for(model).wire_tool_name(name)] * 3
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", names[0])
    assert chat.pending_calls[0].name == name


def test_added_and_allowed_tools_have_legal_names(emulator):
    chat = start(emulator, RESPONSES, tools=[Tool(name="a.old"), Tool(name="a.kept")])
    chat.send("one")
    chat.set_tools([Tool(name="a.kept"), Tool(name="a.added", parameters={})])
    body = chat.preview("two")
    (added,) = next(item["tools"] for item in body["input"] if item["type"] == "additional_tools")
    assert [tool["name"] for tool in body["tool_choice"]["tools"]] == [body["tools"][0]["name"], added["name"]]
    assert added["name"].startswith("a_added_")
    assert added["parameters"]["properties"] == {}


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_a_call_without_a_name_is_flagged_and_replayed_with_one(model):
    nameless = response({"type": "function_call", "call_id": "c", "name": "", "arguments": "{}"})
    if model == CHAT:
        nameless = {"choices": [{"message": {"tool_calls": [{"id": "c", "function": {"name": ""}}]}}]}
    chat = Conversation(model, client=canned(model, nameless)[0])
    assert chat.send("go").tool_calls[0].error
    assert re.search(r'"name": "\w+"', json.dumps(chat.preview(results(chat))))


@pytest.mark.parametrize(
    ("model", "call_id", "legal"),
    [
        ("openai-chat:mistral-large-latest", "toolu_01AbCdEf", r"[A-Za-z0-9]{9}"),
        ("openai-chat:devstral-small", "abcDEF123", "abcDEF123"),
        ("openai-chat:anthropic/claude-opus-5.5", "functions.grep:0", r"[a-z0-9]{32}"),
        (CHAT, "c" * 41, r"[a-z0-9]{32}"),
        ("openai-chat:gpt-5.6-sol", "c" * 41, "c{41}"),
        (RESPONSES, "c" * 65, r"[a-z0-9]{32}"),
        ("openai-chat:local", "functions.grep:" + "0" * 90, r"functions\.grep:0{90}"),
    ],
)
def test_call_ids_fit_the_server(model, call_id, legal):
    chat = after_a_call(model, call_id)
    asked, answered = wire_ids(chat.preview(results(chat)))
    assert asked == answered
    assert re.fullmatch(legal, asked)
    assert chat.pending_calls[0].id == call_id


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_schemas_fit_the_server(model):
    schemas = {
        "a": {"type": "object"},
        "b": {"anyOf": [{"properties": {"x": {"type": "string"}}}], "not": {"required": ["y"]}},
        "c": {"properties": {"items": {"anyOf": [{"type": "array", "default": {"type": "array"}}]}}},
    }
    chat = Conversation(model, tools=[Tool(name=name, parameters=schema) for name, schema in schemas.items()])
    a, b, c = (tool.get("function", tool)["parameters"] for tool in chat.preview("hi")["tools"])
    assert a == {"type": "object", "properties": {}}
    assert (b.keys(), list(b["properties"])) == ({"type", "properties", "description"}, ["x"])
    assert c["properties"] == {"items": {"anyOf": [{"type": "array", "default": {"type": "array"}, "items": {}}]}}


@pytest.mark.parametrize(
    ("name", "content"),
    [("devstral-medium", "(No reply.)"), ("kimi-k2-0905", "(No reply.)"), ("gpt-4.1", ""), ("local", "")],
)
def test_an_empty_reply(name, content):
    client, _ = canned(CHAT, {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]})
    chat = Conversation(f"openai-chat:{name}", client=client)
    chat.send("hi")
    assert chat.preview("again")["messages"][-2] == {"role": "assistant", "content": content}
    assert chat.messages[-1].text == ""


def test_claude_gets_no_empty_text_part():
    chat = after_a_call("openai-chat:claude-sonnet-4-6")
    assert chat.preview(results(chat, ""))["messages"][-1]["content"] == ""


@pytest.mark.parametrize(
    ("name", "url", "reasoning"),
    [
        ("deepseek-v4", "http://127.0.0.1/v1", ""),
        ("kimi-k2.5", "http://127.0.0.1/v1", " "),
        ("kimi-k2-0905", "http://127.0.0.1/v1", None),
        ("moonshotai/kimi-k2.5", "https://api.groq.com/openai/v1", None),
    ],
)
def test_another_models_call_gets_the_reasoning_that_is_required(emulator, name, url, reasoning):
    chat = after_a_call(f"openai-chat:{name}", client=emulator.client(CHAT, base_url=url))
    assert chat.preview(results(chat))["messages"][-2].get("reasoning_content") == reasoning


@pytest.mark.parametrize(
    ("model", "file", "expected"),
    [
        (CHAT, File(media_type="image/png", data=JPEG), "data:image/jpeg"),
        (RESPONSES, File(media_type="image/png", data=JPEG), "data:image/jpeg"),
        (CHAT, File(media_type="text/csv", data=b"jars,9", name="stock.csv"), "jars,9"),
        ("openai-chat:local", File(media_type="text/plain", data=b"jars,9"), "jars,9"),
        (RESPONSES, File(media_type="text/csv", data=b"jars,9"), "data:text/csv"),
        (CHAT, File(media_type="application/pdf", data=b"%PDF-1.7"), "data:application/pdf"),
        ("openai-chat:a/b", File(media_type="application/pdf", url="https://a.test/a.pdf"), '"file_data"'),
    ],
)
def test_files_go_in_a_form_that_is_taken(model, file, expected):
    chat = after_a_call(model)
    assert expected in json.dumps(chat.preview([chat.pending_calls[0].result(file)]))
    assert expected in json.dumps(Conversation(model).preview(file))


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
@pytest.mark.parametrize("media_type", ["image/tiff", "application/zip", "audio/wav"])
def test_a_file_that_is_never_taken_is_named_in_its_place(model, media_type):
    body = json.dumps(Conversation(model).preview(File(media_type=media_type, data=bytes(9), name="odd.bin")))
    assert "odd.bin" in body
    assert "base64" not in body


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_an_error_page_in_place_of_an_image_is_left_out(emulator, model):
    emulator.strict = True
    page = File(media_type="image/png", data=b"<html><body>403 Forbidden: access denied</body></html>", name="logo.png")
    chat = after_a_call(model, client=emulator.client(model))
    chat.send([chat.pending_calls[0].result(page), page])
    assert json.dumps(emulator.exchanges[-1].body).count("logo.png (image/png) was left out") == 2


@pytest.mark.parametrize(("options", "kept"), [({}, False), ({"store": True}, True)])
def test_reasoning_that_is_only_an_id_needs_a_server_that_stores(options, kept):
    bare = {"type": "reasoning", "id": "rs_1", "summary": []}
    chat = Conversation("openai:o4-mini", client=canned(RESPONSES, response(bare, SAID))[0], options=options)
    chat.send("one")
    body = chat.preview("two")
    assert wire_ids(body) == (["rs_1", "msg_1"] if kept else [])
    assert body["input"][-2]["phase"] == "final_answer"


def test_a_saved_call_that_nobody_could_answer_is_left_out():
    stuck = Opaque(data={"type": "custom_tool_call", "id": "ctc_1", "call_id": "c", "name": "patch", "input": "x"})
    parts = (Opaque(data=THOUGHT), Text(text="Fine.", native=SAID), stuck)
    reply = Message(role="assistant", parts=parts, origin=RESPONSES)
    request = Request(model="gpt-5.6-sol", messages=(reply, Message(role="user", parts=(Text(text="next"),))))
    adapter = adapter_for(RESPONSES)
    body = adapter.encode(request)
    assert [item["type"] for item in body["input"]] == ["message", "message"]
    assert wire_ids(body) == []


@pytest.mark.parametrize(("model", "field"), [("openai:gpt-5.4", "output"), (CHAT, "content")])
@pytest.mark.parametrize(("text", "sent"), [("3 rows", "(error)\n\n3 rows"), ("", "(error)")])
def test_a_failed_result_says_so(emulator, model, field, text, sent):
    chat = after_a_call(model, client=emulator.client(model))
    chat.send([chat.pending_calls[0].result(text, error=True)])
    body = emulator.exchanges[-1].body
    assert (body.get("input") or body["messages"])[-1][field].rstrip() == sent
    assert chat.messages[-2].tool_results[0].text == text


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "The encrypted content abc could not be verified."), (404, "Item with id 'rs_1' not found.")],
)
def test_reasoning_that_no_longer_verifies_is_dropped_for_that_conversation_only(emulator, status, message):
    stale, other = start(emulator, RESPONSES), start(emulator, RESPONSES)
    for chat in (stale, other):
        emulator.script(Turn(text="Fine.", thinking="Hm."))
        chat.send("one")
    emulator.fail(status, message)
    stale.send("two")
    assert [event.feature for event in events(stale, "cache.fallback")] == ["provider_blocks"]
    assert "encrypted_content" not in json.dumps(stale.preview("three"))
    assert "encrypted_content" in json.dumps(other.preview("two"))


@pytest.mark.parametrize(
    ("message", "feature", "mended"),
    [
        ("Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.", "call_ids", r'"id": "\w{9}"'),
        ("reasoning_content is missing in assistant tool call message", "calls_without_reasoning", "reasoning_content"),
        ("Function call is missing a thought_signature", "calls_without_signature", "skip_thought_signature"),
        ("unknown variant `image_url`, expected `text`", "images", "shot.png"),
    ],
)
def test_a_server_behind_an_alias_teaches_its_dialect(emulator, message, feature, mended):
    def chat():
        return after_a_call("openai-chat:house", client=emulator.client(CHAT))

    first = chat()
    answer = [first.pending_calls[0].result(File(media_type="image/png", data=PNG, name="shot.png"))]
    assert not re.search(mended, json.dumps(first.preview(answer)))
    emulator.fail(400, message)
    first.send(answer)
    assert [event.feature for event in events(first, "cache.fallback")] == [feature]
    assert re.search(mended, json.dumps(chat().preview(answer)))


def test_an_error_that_names_no_feature_is_the_callers(emulator):
    emulator.fail(400, "Invalid request.")
    with pytest.raises(openai.BadRequestError):
        start(emulator, RESPONSES).send("hi")
    assert len(emulator.exchanges) == 1


def test_one_requests_refusal_does_not_touch_another():
    adapter = adapter_for("openai-chat:house")
    call = Message(role="assistant", parts=(ToolCall(id="call_1", name="grep"),))
    request = Request(model="house", messages=(call,))
    retry = request.model_copy(update={"prompt_cache": PromptCacheHint(refused={"call_ids"})})
    assert wire_ids(adapter.encode(retry)) != ["call_1"]
    assert wire_ids(adapter.encode(request)) == ["call_1"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("anthropic/claude-opus-5.5", "input"),
        ("claude-sonnet-4-6", "input"),
        ("anthropic/claude-haiku-4.5", "anything"),
        ("claude-sonnet-4-5-20250929", "anything"),
        ("mistral-large-latest", "input"),
        ("gpt-4.1", "anything"),
    ],
)
def test_what_may_follow_a_reply(name, expected):
    adapter = ChatCompletionsAdapter(name)
    assert adapter.expects([Message(role="assistant", parts=(Text(text="Half"),))]) == expected
    assert adapter.expects([Message(role="user", parts=(Text(text="go"),))]) == "anything"


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
@pytest.mark.parametrize(
    ("given", "added", "strict"),
    [
        ({"required": ["path"], "additionalProperties": False}, {}, True),
        ({"required": ["path"]}, {"additionalProperties": False}, True),
        ({"additionalProperties": False}, {}, False),
    ],
)
def test_a_strict_tool_is_closed_or_else_not_strict(emulator, model, given, added, strict):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, **given}
    start(emulator, model, tools=[Tool(name="read", parameters=schema, strict=True)]).send("Go.")
    [tool] = emulator.exchanges[-1].body["tools"]
    function = tool.get("function", tool)
    assert function["parameters"] == schema | added
    assert function.get("strict", False) is strict
