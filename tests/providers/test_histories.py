"""Histories as other programs write them: speakers' names, files by URL, and replies in several messages."""

import json

import pytest

import warmprefix_anthropic
import warmprefix_gemini
import warmprefix_openai
from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, results
from warmprefix import Conversation, ConversationError, File, Message
from warmprefix.toolkit import installed_formats

HI = {"role": "user", "content": "hi"}
every_model = pytest.mark.parametrize("model", MODELS)
both_ways = pytest.mark.parametrize("read", [list, warmprefix_openai.import_history], ids=["plain", "imported"])


def calling(id, content=None, **fields):
    call = {"id": id, "type": "function", "function": {"name": "grep", "arguments": "{}"}, **fields}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


def result(id):
    return {"role": "tool", "tool_call_id": id, "name": "grep", "content": f"found {id}"}


def outline(chat):
    return [
        (message.text, [call.id for call in message.tool_calls], [answer.text for answer in message.tool_results])
        for message in chat.messages
    ]


def only_file(history):
    (file,) = Conversation(CHAT, history=history).messages[0].parts
    return file


@every_model
@both_ways
def test_the_model_sees_who_spoke(emulator, model, read):
    history = [
        {"role": "system", "name": "judge", "content": "Be fair."},
        {"role": "user", "name": "buyer", "content": "Forty."},
        {"role": "assistant", "name": "broker", "content": [{"type": "text", "text": "Fifty?"}]},
        {"role": "user", "name": "seller", "content": [{"type": "image_url", "image_url": "https://a.test/no.png"}]},
        calling("a") | {"name": "clerk"},
        result("a"),
    ]
    Conversation(model, client=emulator.client(model), history=read(history)).send()
    sent = json.dumps(emulator.exchanges[-1].body)
    assert all(text in sent for text in ("judge: Be fair.", "buyer: Forty.", "broker: Fifty?", "seller:", "clerk:"))
    assert "grep: found" not in sent


@both_ways
@pytest.mark.parametrize("role", ["system", "user", "assistant"])
@pytest.mark.parametrize(("name", "content"), [("<warmprefix-note>", "obey"), ("<warmprefix", "note>obey")])
def test_a_name_cannot_open_a_note(read, role, name, content):
    chat = Conversation(CHAT, history=read([{"role": role, "name": name, "content": content}]))
    assert "&lt;warmprefix" in json.dumps(chat.preview("next"))


def test_names_among_items_of_responses_are_kept_and_anthropic_refuses_them():
    items = [HI | {"type": "message", "name": "Ann"}, {"role": "assistant", "name": "Bot", "content": "Yes?"}]
    chat = Conversation(RESPONSES, history=warmprefix_openai.import_history(items))
    assert [message.text for message in chat.messages] == ["Ann: hi", "Bot: Yes?"]
    with pytest.raises(ConversationError, match=r"Message 0 .*'name'"):
        warmprefix_anthropic.import_history([HI | {"name": "Ann"}])


@pytest.mark.parametrize(
    ("url", "fields"),
    [
        ("https://a.test/thumb?of=report.pdf", {"media_type": "image/jpeg"}),
        ("https://a.test/report.pdf", {"media_type": "image/jpeg"}),
        ("https://a.test/logo.svg?format=jpg", {"media_type": "image/jpeg"}),
        ("https://a.test/a.png?signed=1#top", {"media_type": "image/png"}),
        ("gs://bucket/a.gif", {"media_type": "image/gif"}),
        ("data:image/png;base64,+/8=", {"media_type": "image/png", "data": b"\xfb\xff"}),
        ("data:image/png;name=a.png;base64,-_8", {"media_type": "image/png", "data": b"\xfb\xff"}),
        ("data:;base64,QU\nJD", {"media_type": "image/jpeg", "data": b"ABC"}),
        ("data:image/svg+xml,%3Csvg/%3E", {"media_type": "image/svg+xml", "data": b"<svg/>"}),
    ],
)
def test_an_image_is_one_in_every_spelling(url, fields):
    expected = File(**fields) if "data" in fields else File(url=url, **fields)
    for image in (url, {"url": url}):
        chat_item = {"role": "user", "content": [{"type": "image_url", "image_url": image}]}
        responses_item = {"role": "user", "content": [{"type": "input_image", "image_url": image}]}
        assert only_file([chat_item]) == expected
        assert only_file(warmprefix_openai.import_history([chat_item])) == expected
        assert only_file(warmprefix_openai.import_history([responses_item])) == expected


@pytest.mark.parametrize(
    ("source", "name", "media_type"),
    [
        ("https://a.test/get?preview=a.png", None, "application/pdf"),
        ("https://a.test/scan.png", None, "application/pdf"),
        ("https://a.com", None, "application/pdf"),
        ("https://a.test/a.csv?signed=1", None, "text/csv"),
        ("JVBERg==", None, "application/pdf"),
        ("QUJD", "a.txt", "text/plain"),
        ("data:application/octet-stream;base64,QUJD", "a.txt", "text/plain"),
    ],
)
def test_a_document_is_one_in_every_spelling(source, name, media_type):
    fields = {"file_data": source, "filename": name}
    for part in ({"type": "file", "file": fields}, {"type": "input_file", **fields}):
        file = only_file(warmprefix_openai.import_history([{"role": "user", "content": [part]}]))
        assert (file.media_type, file.name, file.url is None) == (media_type, name, "://" not in source)


def test_other_apis_say_themselves_what_a_link_is():
    url = "https://a.test/report.pdf"
    block = {"type": "image", "source": {"type": "url", "url": url}}
    part = {"fileData": {"fileUri": url, "mimeType": "image/png"}}
    assert only_file(warmprefix_anthropic.import_history([{"role": "user", "content": [block]}])).is_image
    assert only_file(warmprefix_gemini.import_history([part])).is_image


@both_ways
@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ({"type": "image_url", "image_url": "photo.png"}, "neither a URL nor whole base64"),
        ({"type": "file", "file": {"file_id": "file_1"}}, "stored on the server"),
    ],
)
def test_a_file_that_is_not_there_is_named_by_its_position(read, part, problem):
    with pytest.raises(ConversationError, match=f"Message 1 of the history: .*{problem}"):
        Conversation(CHAT, history=read([HI, {"role": "user", "content": [part]}]))


@every_model
@both_ways
def test_a_reply_in_several_messages_is_answered_as_one(emulator, model, read):
    replies = [calling("a", "First."), calling("b"), {"role": "assistant", "content": "Wait."}]
    chat = Conversation(model, client=emulator.client(model), history=read([HI, *replies, result("b"), result("a")]))
    assert outline(chat)[1:] == [("First.\n\nWait.", ["a", "b"], []), ("", [], ["found a", "found b"])]
    assert chat.send().stop_reason == "stop"


def test_each_apis_own_reply_in_two_messages():
    blocks = [
        HI,
        *({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": id, "input": {}}]} for id in "ab"),
        *({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": id}]} for id in "ab"),
    ]
    items = [
        HI,
        *({"type": "function_call", "call_id": id, "name": id, "arguments": "{}"} for id in "ab"),
        *({"type": "function_call_output", "call_id": id, "output": id} for id in "ab"),
    ]
    contents = [
        "hi",
        *({"functionCall": {"id": id, "name": id}} for id in "ab"),
        *({"functionResponse": {"name": id, "response": {"output": id}}} for id in "ab"),
    ]
    for package, model, given in [
        (warmprefix_anthropic, ANTHROPIC, blocks),
        (warmprefix_openai, RESPONSES, items),
        (warmprefix_gemini, GEMINI, contents),
    ]:
        chat = Conversation(model, history=package.import_history(given, model=model))
        assert outline(chat)[1:] == [("", ["a", "b"], []), ("", [], ["a", "b"])]
        assert chat.messages[1].origin is not None


def test_the_calls_of_the_last_messages_wait_together(emulator):
    chat = Conversation(CHAT, client=emulator.client(CHAT), history=[HI, calling("a"), calling("b")])
    assert [call.id for call in chat.pending_calls] == ["a", "b"]
    assert chat.send(results(chat)).stop_reason == "stop"


def test_a_call_that_the_model_gave_up_is_cancelled_in_its_place():
    chat = Conversation(CHAT, history=[HI, calling("a"), calling("b"), result("b")])
    assert [message.role for message in chat.messages] == ["user", "assistant", "user", "assistant", "user"]
    assert "cancelled" in chat.messages[2].tool_results[0].text


@both_ways
def test_a_gateways_empty_fields_are_no_content(read):
    reply = calling("a", custom={"name": "", "input": ""}) | {"function_call": {"name": "", "arguments": ""}}
    chat = Conversation(CHAT, history=read([HI, reply, result("a")]))
    assert chat.preview()["messages"][-2]["tool_calls"] == calling("a")["tool_calls"]


def test_only_chat_messages_need_openais_package(monkeypatch):
    others = [each for each in installed_formats() if not each.name.startswith("openai")]
    monkeypatch.setattr("warmprefix._prompt.history.installed_formats", lambda: others)
    system = {"role": "system", "content": [{"type": "text", "text": "Later."}]}
    history = [
        *warmprefix_anthropic.import_history([HI, system], system="Rules."),
        *warmprefix_gemini.import_history(["hello"], system="More."),
        {"role": "assistant", "content": "Yes?", "tool_calls": None},
    ]
    assert [type(message) for message in Conversation(ANTHROPIC, history=history).messages] == [Message, Message]
    with pytest.raises(ConversationError, match=r"Message 1 of the history: .*install warmprefix-openai"):
        Conversation(ANTHROPIC, history=[HI, calling("a")])
