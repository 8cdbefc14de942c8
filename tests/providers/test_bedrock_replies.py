"""Converse's replies, whole and streamed, and histories in its shape."""

import asyncio
import base64
import copy
import json
import threading

import boto3
import httpx2
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.exceptions import ClientError, EventStreamError
from urllib3.exceptions import ProtocolError

import drives
from providers.bedrock_support import (
    BEGIN,
    CLAUDE,
    NOVA,
    POINT,
    RECORDINGS,
    SONNET,
    assistant,
    block_frames,
    canned,
    frame,
    streamed,
    user,
    whole,
)
from support import ANTHROPIC, sent, start
from warmprefix import Conversation, ConversationError, File, ReplyError
from warmprefix.toolkit import find_format, read_overflow
from warmprefix_bedrock import import_history
from warmprefix_prices import Meter, Prices
from warmprefix_testing import Turn
from warmprefix_testing._emulator.wire import serve

CALL = {"toolUseId": "a", "name": "grep"}
SERVER_CALL = {"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use"}
SERVER_RESULT = {"toolUseId": "s", "type": "nova_grounding_result", "status": "success"}
CITATION = {"title": "facts", "location": {"documentChar": {"documentIndex": 0, "start": 0, "end": 5}}}
GROUNDED = {"tools": [{"systemTool": {"name": "nova_grounding"}}]}


def both(whole_response, stream):
    return pytest.mark.parametrize(
        ("drive", "response"), [(drives.send, whole_response), (drives.stream, stream)], ids=["whole", "streamed"]
    )


def answered(model, response, **arguments):
    client, bodies = canned(response, whole("OK."))
    return Conversation(model, client=client, **arguments), bodies


def replayed(chat, bodies):
    chat.send([call.result("done") for call in chat.pending_calls] or "Next")
    return bodies[-1]["messages"][1]["content"]


def cited(text):
    return {"citationsContent": {"content": [{"text": text}], "citations": [CITATION]}}


@both(
    whole(cited("One."), " ", cited("Two.")),
    streamed(
        block_frames(0, {"citation": CITATION}, {"text": "One."}),
        block_frames(1, {"text": " "}),
        block_frames(2, {"text": "Two."}, {"citation": CITATION}),
    ),
)
def test_cited_text_is_the_answer_and_goes_back_as_one_block(drive, response):
    chat, bodies = answered(SONNET, response)
    reply = drive(chat, "Hi")
    assert reply.text == "One. Two."
    assert reply.message.parts[0].native == cited("One.")
    assert replayed(chat, bodies) == [{"text": "One. Two."}]


REDACTED = {"reasoningContent": {"redactedContent": base64.b64encode(b"\xff\0secret").decode()}}


@both(whole(REDACTED, "Hi"), streamed(block_frames(0, REDACTED), block_frames(1, {"text": "Hi"})))
def test_redacted_reasoning_is_saved_and_goes_back_unchanged(drive, response):
    chat, _ = answered(SONNET, response)
    drive(chat, "Hi")
    client, bodies = canned(whole("OK."))
    assert replayed(Conversation.loads(chat.dumps(), client=client), bodies) == [REDACTED, {"text": "Hi"}]


SERVER_BLOCKS = [
    {"toolUse": SERVER_CALL | {"input": {"query": "x"}}},
    {"toolResult": SERVER_RESULT | {"content": [{"json": {"found": 1}}]}},
    {"text": "Found."},
]


@both(
    whole(*SERVER_BLOCKS, {"citationsContent": {"citations": [CITATION]}}),
    streamed(
        block_frames(0, {"toolUse": {"input": '{"query": "x"}'}}, start={"toolUse": SERVER_CALL}),
        block_frames(1, {"toolResult": [{"json": {"found": 1}}]}, start={"toolResult": SERVER_RESULT}),
        block_frames(2, {"text": "Found."}),
        block_frames(3, {"citation": CITATION}),
    ),
)
def test_a_server_tool_is_no_call_to_answer(drive, response):
    chat, bodies = answered(NOVA, response, options=GROUNDED)
    reply = drive(chat, "Hi")
    assert (reply.text, reply.tool_calls, reply.stop_reason) == ("Found.", [], "stop")
    assert replayed(chat, bodies) == SERVER_BLOCKS


@pytest.mark.parametrize(
    ("stop", "neutral", "may_run"),
    [
        ("tool_use", "tool_calls", True),
        ("end_turn", "tool_calls", True),
        ("max_tokens", "length", False),
        ("model_context_window_exceeded", "length", False),
        ("guardrail_intervened", "refusal", False),
        ("malformed_tool_use", "malformed_tool_use", False),
    ],
)
@pytest.mark.parametrize("drive", [drives.send, drives.stream])
def test_the_stop_reason_says_whether_a_call_may_run(drive, stop, neutral, may_run):
    response = whole({"toolUse": CALL | {"input": {}}}, stop=stop)
    if drive is drives.stream:
        response = streamed(block_frames(0, {"toolUse": {"input": ""}}, start={"toolUse": CALL}), stop=stop)
    reply = drive(answered(NOVA, response)[0], "Hi")
    assert (reply.stop_reason, reply.tool_calls[0].error is None) == (neutral, may_run)


@both(whole(stop="content_filtered"), streamed(stop="content_filtered"))
def test_a_filtered_prompt_is_not_kept_but_is_counted(drive, response):
    chat, _ = answered(NOVA, response)
    with pytest.raises(ReplyError, match="content filter"):
        drive(chat, "Hi")
    assert (len(chat.messages), chat.usage.input_tokens) == (0, 10)


@pytest.mark.parametrize("drive", [drives.send, drives.stream])
def test_an_answer_of_another_server_is_no_reply(drive):
    with pytest.raises(ReplyError, match="endpoint_url"):
        drive(answered(NOVA, {})[0], "Hi")


def test_absent_cache_counts_are_unknown_and_present_ones_add_up():
    assert not answered(NOVA, whole("Hi"))[0].send("Hi").usage.cache_observed
    counts = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}
    details = [{"ttl": "1h", "inputTokens": 100}, {"ttl": "5m", "inputTokens": 200}]
    usage = answered(SONNET, whole("Hi", usage=counts | {"cacheDetails": details}))[0].send("Hi").usage
    assert (usage.input_tokens, usage.cached_input_tokens, usage.cache_creation_input_tokens) == (321, 20, 300)
    assert usage.cache_creation_by_ttl == {3600: 100, 300: 200}


def test_a_stream_tells_of_thinking_text_and_calls(emulator):
    emulator.script(Turn("Look.", [("grep", {"path": "a"}), ("read", '{"path": ')], thinking="Hm."))
    with start(emulator, CLAUDE).stream("Go") as stream:
        events = list(stream.events())
    texts = {kind: "".join(event.text for event in events if event.type == kind) for kind in ("thinking", "text")}
    assert texts == {"thinking": "Hm.", "text": "Look."}
    assert [event.call for event in events if event.call] == stream.reply.tool_calls
    assert [bool(call.error) for call in stream.reply.tool_calls] == [False, True]


@pytest.mark.parametrize("drive", [drives.stream, drives.astream])
def test_a_failed_stream_keeps_nothing(emulator, drive):
    emulator.cut_stream(3)
    throttled = BEGIN + frame("throttlingException", {"message": "Too many tokens"}, "exception")
    failures = [
        (start(emulator, CLAUDE), ProtocolError),
        (answered(NOVA, throttled)[0], EventStreamError),
        (answered(NOVA, BEGIN + block_frames(0, {"text": "Hi"}))[0], ReplyError),
    ]
    for chat, error in failures:
        with pytest.raises(error):
            drive(chat, "Hi")
        assert not chat.messages


@pytest.mark.parametrize("kept", range(1, 7))
def test_what_a_stop_keeps_can_be_sent_again(emulator, kept):
    emulator.script(Turn("Look.", [("grep", {"path": "a"})], thinking="Hm."))
    chat = start(emulator, CLAUDE)
    with chat.stream("Go") as stream:
        seen = [event for _, event in zip(range(kept), stream.events(), strict=False)]
        stream.stop()
    reply = stream.reply
    assert (reply.stop_reason, reply.text) == ("interrupted", "".join(e.text for e in seen if e.type == "text"))
    chat.send("Go on")
    assert ("signature" in sent(emulator)) == (kept > 3)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_stop_ends_the_read_of_a_stalled_stream(asynchronous):
    released, closed = threading.Event(), threading.Event()

    def stalling():
        yield BEGIN + block_frames(0, {"text": "So far"})
        released.wait(60)

    def note_closing(parsed, **_):
        close = parsed["stream"].close
        parsed["stream"].close = lambda: (close(), closed.set())

    def read():
        with chat.stream("Go") as stream:
            for _ in stream:
                threading.Timer(0.05, stream.stop).start()
        return stream.reply

    async def aread():
        async with chat.astream("Go") as stream:
            async for _ in stream:
                stopping = asyncio.create_task(asyncio.sleep(0.05))
                stopping.add_done_callback(lambda _: asyncio.ensure_future(stream.stop()))
        return stream.reply

    with serve(lambda _: unframed(stalling())) as url:
        client = boto3.Session("dummy", "dummy", region_name="us-east-1").client("bedrock-runtime", endpoint_url=url)
        client.meta.events.register("after-call.bedrock-runtime", note_closing)
        chat = Conversation(NOVA, client=client)
        try:
            reply = asyncio.run(aread()) if asynchronous else read()
            assert (reply.text, reply.stop_reason) == ("So far", "interrupted")
            assert closed.wait(30)
        finally:
            released.set()


def unframed(chunks):
    response = httpx2.Response(200, content=chunks)
    del response.headers["transfer-encoding"]  # The server adds its own.
    return response


HISTORY = [
    user("Look", {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}}, POINT),
    assistant(
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "signed"}}},
        {"toolUse": CALL | {"input": {"path": "a"}}},
    ),
    user({"toolResult": {"toolUseId": "a", "content": [{"json": {"n": 1}}], "status": "error"}}),
    assistant(cited("It failed.")),
    user("Read", {"document": {"format": "md", "name": "notes", "source": {"bytes": "IyBIaQ=="}}}),
    assistant("Read."),
]


@pytest.mark.parametrize("model", [NOVA, ANTHROPIC])
def test_an_imported_history_goes_to_any_model(emulator, model):
    given = copy.deepcopy(HISTORY)
    chat = start(emulator, model, history=import_history(given, system=[{"text": "Be brief."}, POINT]))
    chat.send("Next")
    assert given == HISTORY
    assert chat.messages[0].parts[1] == File(media_type="image/png", data=b"\x89PNG")
    assert chat.messages[2].tool_results[0].error
    assert all(text in sent(emulator) for text in ("Be brief.", '{\\"n\\": 1}', "It failed.", "# Hi"))
    assert "signed" not in sent(emulator)


def test_history_takes_converse_messages_as_they_are(emulator):
    assert (
        start(emulator, NOVA, history=HISTORY).messages
        == start(emulator, NOVA, history=import_history(HISTORY)).messages
    )


def test_history_names_a_converse_message_that_it_cannot_read():
    with pytest.raises(ConversationError, match="1"):
        Conversation(NOVA, history=[user("Hi"), user({"toolResult": {}})])


@pytest.mark.parametrize(("model", "is_kept"), [(SONNET, True), (CLAUDE, False)])
def test_imported_reasoning_is_kept_for_its_model_unless_it_is_bound(model, is_kept):
    chat = Conversation(model, history=import_history(HISTORY, model=model))
    assert ("signed" in json.dumps(chat.preview("Next"))) == is_kept


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ({"messages": []}, "takes the list"),
        ([user("Hi"), {"role": "assistant"}], "Message 1 of the history: it has no 'content'"),
        ([{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "one key each"),
        ([{"role": "tool", "content": []}], "its role 'tool'"),
        ([user({"hologram": {}})], "'hologram' block"),
    ],
)
def test_what_cannot_be_imported_is_named(messages, words):
    with pytest.raises(ConversationError, match=words):
        import_history(messages)


def recorded_events(exchange):
    frames = EventStreamBuffer()
    frames.add_data(base64.b64decode(exchange["response_base64"]))
    return [{each.headers[":event-type"]: json.loads(each.payload)} for each in frames]


def values(tree, key):
    """Every value under `key`, in order, but none from within a tool's input, a result or a citation's source."""
    if isinstance(tree, list):
        return [value for item in tree for value in values(item, key)]
    if not isinstance(tree, dict):
        return []
    skipped = ("input", "toolResult", "sourceContent", "reasoningContent")
    inner = [value for name, value in tree.items() if name != key and name not in skipped]
    return ([tree[key]] if key in tree else []) + values(inner, key)


EXCHANGES = [
    pytest.param(exchange, id=f"{path.stem}-{index}")
    for path in RECORDINGS
    for index, exchange in enumerate(json.loads(path.read_text())["exchanges"])
]


@pytest.mark.parametrize("exchange", EXCHANGES)
def test_a_recording_is_read_rightly(emulator, exchange):
    model, request = f"bedrock:{exchange['model']}", exchange["request"]
    is_stream = "response_base64" in exchange
    content = base64.b64decode(exchange["response_base64"]) if is_stream else json.dumps(exchange["response"]).encode()
    headers = {"x-amzn-errortype": exchange.get("error_type", "")}
    client, bodies = canned(httpx2.Response(exchange["status"], headers=headers, content=content))
    history = import_history(request["messages"], system=request.get("system"), model=model)
    chat = Conversation(model, client=client, history=history)
    drive = drives.stream if is_stream else drives.send
    if exchange["status"] != 200:
        with pytest.raises(ClientError) as caught:
            drive(chat)
        assert len(bodies) == 1
        assert bool(read_overflow(caught.value)) == ("Tokens Exceeded" in str(caught.value))
        return

    reply = drive(chat)
    response = recorded_events(exchange) if is_stream else exchange["response"]
    assert reply.text == "".join(values(response, "text"))
    assert reply.thinking == "".join(values(values(response, "reasoningContent"), "text"))
    calls = [call for call in values(response, "toolUse") if "name" in call and call.get("type") != "server_tool_use"]
    assert [(call.id, call.name, call.error) for call in reply.tool_calls] == [
        (call["toolUseId"], call["name"], None) for call in calls
    ]
    [usage] = values(response, "usage")
    assert reply.usage.total_tokens == usage["totalTokens"]
    assert reply.usage.cached_input_tokens == usage.get("cacheReadInputTokens", 0)
    assert reply.usage.cache_observed == ("cacheReadInputTokens" in usage)
    wire_format = find_format("bedrock")(exchange["model"])
    logged = wire_format.read_usage(wire_format.read_events(content)).usage
    assert logged == reply.usage.model_copy(update={"cache_observed_input_tokens": logged.input_tokens})

    emulator._check_signatures = False
    loaded = Conversation.loads(chat.dumps(), client=emulator.client(model), tools=[{"name": "grep"}])
    loaded.send([call.result("done") for call in loaded.pending_calls] or "Next")
    assert all(signature in sent(emulator) for signature in values(values(response, "reasoningContent"), "signature"))


@pytest.mark.parametrize("reason", ["malformed_model_output", "schema_enforcement_failed"])
def test_a_void_reply_is_billed_and_not_kept(reason):
    client, _ = canned(whole({"text": '{"amount": "plenty'}, stop=reason))
    chat = Conversation(CLAUDE, client=client)
    with pytest.raises(ReplyError, match="Nothing was kept"):
        chat.send("Add it up")
    assert (chat.messages, chat.usage.total_tokens, chat.usage.incomplete_requests) == ((), 12, 0)


def test_a_refusal_that_is_a_streams_first_event_is_recovered_from():
    refusal = frame("validationException", {"message": "extraneous key [cachePoint] is not permitted"}, "exception")
    client, bodies = canned(refusal, streamed(block_frames(0, {"text": "Fine."})))
    with Conversation(CLAUDE, client=client).stream("Hello") as stream:
        assert stream.reply.text == "Fine."
    assert ["cachePoint" in str(body) for body in bodies] == [True, False]


def test_a_reply_without_cache_counts_has_a_price_and_no_verdict():
    meter = Meter(Prices({"some-model": {"input": 1, "output": 5, "read": 1}}))
    client, _ = canned(whole({"text": "Fine."}))
    reply = Conversation("bedrock:some-model", client=client, plugins=[meter]).send("Hello")
    assert (reply.verdict, reply.usage.cache_observed, meter.paid) == ("unreported", False, pytest.approx(20e-6))


def test_converse_tool_dicts_and_a_frameworks_messages_are_taken():
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tool = {"toolSpec": {"name": "read", "description": "Reads.", "inputSchema": {"json": schema}}}
    history = [{"role": "user", "content": [{"text": "Hi"}], "tracking_id": "7"}]
    body = Conversation(CLAUDE, client=canned()[0], tools=[tool], history=history).preview()
    assert (body["toolConfig"]["tools"][0], body["messages"][0]["content"][0]) == (tool, {"text": "Hi"})
