"""What Gemini would refuse is mended on the wire, and what it takes is left as it is."""

import re

import pytest
from google.genai import errors, types

from providers.gemini_support import PNG, Server, call, every_way, refusal, response, sdk_client, send, shape
from support import GEMINI, TOOLS, breaks, calling, events, requests, results, sent, start
from warmprefix import Conversation, File, Message, Opaque, Text, Tool, ToolCall

OLD = "gemini:gemini-2.5-pro"
PICTURE = File(media_type="image/png", data=PNG)
LEGAL_NAME = re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII)


def declared(body):
    return body["tools"][0]["functionDeclarations"]


@every_way
@pytest.mark.parametrize("name", ["3d view", "files/read", "größe", "-x", "n" * 129])
def test_a_refused_tool_name_is_respelled_everywhere_and_comes_back(way, name):
    server = Server()
    forced = {"tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": [name]}}}
    chat = server.chat(tools=[Tool(name=name)], options=forced)
    wire_name = declared(chat.preview("go"))[0]["name"]
    assert LEGAL_NAME.fullmatch(wire_name)

    server.answers = [response(call(wire_name))]
    assert send(chat, way, "go").tool_calls[0].name == name
    body = chat.preview(results(chat))
    assert body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == [wire_name]
    assert body["contents"][1]["parts"][0]["functionCall"]["name"] == wire_name
    assert body["contents"][2]["parts"][0]["functionResponse"]["name"] == wire_name


def test_legal_names_and_schemas_are_left_alone():
    either = {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    tools = [Tool(name="_a.b:c-d", parameters=either), Tool(name="n" * 128)]
    functions = declared(Server().chat(tools=tools).preview("go"))
    assert [(f["name"], f["parametersJsonSchema"]) for f in functions] == [(t.name, t.parameters) for t in tools]


@pytest.mark.parametrize("by_alias", [False, True])
def test_a_function_declaration_keeps_its_schema(by_alias):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    given = types.FunctionDeclaration(name="weather", parameters_json_schema=schema).model_dump(by_alias=by_alias)
    assert declared(Server().chat(tools=[given]).preview("go"))[0]["parametersJsonSchema"] == schema


def test_the_root_of_a_schema_is_an_object():
    tool = Tool(name="find", parameters={"type": ["object", "null"], "properties": {"a": {"type": "string"}}})
    schema = declared(Server().chat(tools=[tool]).preview("go"))[0]["parametersJsonSchema"]
    assert (schema["type"], list(schema["properties"])) == ("object", ["a"])


@every_way
@pytest.mark.parametrize("fields", [{}, {"name": ""}, {"args": {"a": 1}}])
def test_a_call_without_a_name_is_flagged_and_can_be_answered(way, fields):
    chat = Server(response({"functionCall": fields})).chat(tools=TOOLS)
    assert send(chat, way, "go").tool_calls[0].error
    _, asked, answered = chat.preview(results(chat))["contents"]
    name = asked["parts"][0]["functionCall"]["name"]
    assert LEGAL_NAME.fullmatch(name)
    assert answered["parts"][0]["functionResponse"]["name"] == name


def test_a_call_that_had_no_id_gets_none():
    chat = Server(response(call(), call())).chat(tools=TOOLS)
    chat.send("go")
    body = chat.preview(results(chat))
    assert shape(body)[2] == ("user", "functionResponse", "functionResponse")
    assert "'id'" not in str(body["contents"])


@every_way
@pytest.mark.parametrize("parts", [[], [""], [{}], [{"thought": True}]])
def test_an_empty_reply_can_be_sent_again(way, parts):
    chat = Server(response(*parts)).chat()
    send(chat, way, "go")
    assert chat.preview("more")["contents"][1]["parts"] == [{"text": "(no content)"}]


def test_a_saved_part_that_holds_half_a_call_is_left_out():
    parts = (Text(text="Looking."), Opaque(data={"functionCall": {}}))
    history = [{"role": "user", "content": "go"}, Message(role="assistant", parts=parts, origin=GEMINI)]
    assert shape(Server().chat(history=history).preview("more"))[1] == ("model", "text")


def test_a_turn_of_calls_follows_a_user_turn():
    said = Message(role="assistant", parts=(Text(text="Hello."),))
    called = Message(role="assistant", parts=(ToolCall(id="a", name="grep"),))
    for history in ([called], [said, called]):
        chat = Server().chat(history=history, tools=TOOLS)
        assert shape(chat.preview(results(chat)))[-3:] == [
            ("user", "text"),
            ("model", "functionCall"),
            ("user", "functionResponse"),
        ]


@pytest.mark.parametrize(
    ("model", "vertex", "last_role"),
    [(GEMINI, True, "user"), ("gemini:gemini-next", True, "user"), (OLD, True, "model"), (OLD, False, "user")],
)
def test_only_a_model_that_continues_its_own_turn_is_asked_to(model, vertex, last_role):
    server = Server(response("Half", finish="MAX_TOKENS"))
    chat = server.chat(model, vertex)
    chat.send("go")
    chat.send()
    chat.send("more")
    assert server.bodies[1]["contents"][-1]["role"] == last_role
    assert not breaks(chat)


@pytest.mark.parametrize(
    ("model", "calls", "expected"),
    [
        (OLD, 1, [("user", "functionResponse", "inlineData")]),
        (OLD, 2, [("user", "functionResponse", "functionResponse"), ("user", *["text", "inlineData"] * 2)]),
        (GEMINI, 1, [("user", "functionResponse")]),
        ("gemini:gemini-next", 1, [("user", "functionResponse"), ("user", "text", "inlineData")]),
    ],
)
def test_where_the_files_of_results_go(model, calls, expected):
    chat = Server(response(*[call()] * calls)).chat(model, tools=TOOLS)
    chat.send("go")
    body = chat.preview(results(chat, PICTURE))
    assert shape(body)[2:] == expected
    assert str(body).count(PICTURE.base64) == calls


def test_only_some_files_go_inside_a_response():
    chat = Server(response(call())).chat(tools=TOOLS)
    (made,) = chat.send("go").tool_calls
    sound = File(media_type="audio/wav", data=b"RIFF\0\0\0\0WAVEfmt ")
    linked = File(media_type="image/png", url="gs://bucket/a.png")
    archive = File(media_type="application/zip", data=b"PK\3\4\xff", name="a.zip")
    body = chat.preview([made.result(["Covered.", PICTURE, sound, linked, archive], error=True), "Stop."])
    assert shape(body)[2:] == [("user", "functionResponse"), ("user", "text", "inlineData", "fileData", "text")]
    answer = body["contents"][2]["parts"][0]["functionResponse"]
    assert answer["parts"] == [{"inlineData": {"mimeType": "image/png", "data": PICTURE.base64}}]
    assert re.fullmatch(r"Covered\.\n\n.*a\.zip.*", answer["response"]["error"])


@pytest.mark.parametrize(
    ("stated", "data", "vertex", "sent_as"),
    [
        ("image/jpeg", PNG, False, "image/png"),
        ("application/octet-stream", b"%PDF-1.7\n", False, "application/pdf"),
        ("audio/wav", b"RIFF\0\0\0\0WAVEfmt ", False, "audio/wav"),
        ("text/csv", b"a,b", True, "text/csv"),
        ("application/json", b"[1, 2]", False, "application/json"),
        ("application/json", b"[1, 2]", True, None),
        ("image/svg+xml", b"<svg/>", False, None),
    ],
)
def test_a_file_goes_under_a_type_that_is_taken_or_as_text(stated, data, vertex, sent_as):
    body = Server().chat(vertex=vertex).preview([File(media_type=stated, data=data)])
    (part,) = body["contents"][0]["parts"]
    if sent_as:
        assert part["inlineData"]["mimeType"] == sent_as
    else:
        assert data.decode() in part["text"]


def test_an_error_page_in_place_of_an_image_is_left_out():
    page = File(media_type="image/png", data=b"<html><body>403 Forbidden: access denied</body></html>", name="logo.png")
    (part,) = Server().chat().preview([page])["contents"][0]["parts"]
    assert "logo.png (image/png) was left out" in part["text"]


def test_calls_are_not_asked_for_in_pieces():
    options = {"tool_config": {"function_calling_config": {"mode": "AUTO", "stream_function_call_arguments": True}}}
    body = Server().chat(vertex=True, tools=TOOLS, options=options).preview("go")
    assert body["toolConfig"] == {"functionCallingConfig": {"mode": "AUTO"}}


@every_way
@pytest.mark.parametrize(
    "message",
    [
        "Corrupted thought signature.",
        "Invalid thought signature.",
        "Unable to submit request because Thought signature is not valid.",
    ],
)
def test_signatures_that_no_longer_verify_are_dropped_for_good(way, message):
    server = Server(response(call() | {"thoughtSignature": "b2xk"}), refusal(message), response("OK."))
    chat = server.chat(tools=TOOLS)
    chat.send("go")
    assert send(chat, way, results(chat)).text == "OK."
    chat.send("more")
    assert ["b2xk" in str(body) for body in server.bodies] == [False, True, False, False]
    assert "skip_thought_signature_validator" in str(server.bodies[-1])
    assert [event.feature for event in events(chat, "cache.fallback")] == ["provider_blocks"]


def test_an_error_that_names_no_feature_is_not_retried():
    server = Server(refusal("Request contains an invalid argument."))
    with pytest.raises(errors.ClientError):
        server.chat().send("go")
    assert len(server.bodies) == 1


def test_signatures_do_not_cross_from_the_gemini_api_to_vertex(emulator):
    chat = start(emulator, GEMINI, cache={"gemini_strategy": "explicit"})
    emulator.script(calling())
    chat.send("go")
    moved = Conversation.loads(chat.dumps(), client=sdk_client(emulator.transport, vertex=True))
    moved.send(results(moved))
    assert "skip_thought_signature_validator" in sent(emulator)
    assert all("cachedContent" in exchange.body for exchange in requests(emulator))
    assert len(emulator.gemini_caches) == 2
    assert all(event.declared for event in events(moved, "ctx.prefix.break"))
