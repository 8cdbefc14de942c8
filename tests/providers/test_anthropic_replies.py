"""What comes back: failures inside a 200, cut calls, usage, and streams."""

import httpx2
import pytest

from providers.anthropic_support import (
    Server,
    as_events,
    block_events,
    call,
    every_way,
    plain_and_streamed,
    response,
    send,
    text,
    thinking,
)
from support import ANTHROPIC, canned, event_stream, results
from warmprefix import Conversation, ReplyError

OPENING = {"type": "message_start", "message": {"id": "msg_1", "content": [], "usage": {"input_tokens": 5}}}
ENDING = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}


@every_way
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"error": {"type": "overloaded_error", "message": "Upstream is busy"}}, "status 200: Upstream is busy"),
        (response(stop="refusal", stop_details={"category": "cyber"}), r"declined the prompt \(cyber\)"),
        ("<html>Sign in</html>", "Check the client's base_url"),
        ({"choices": [{"message": {"content": "Another API."}}]}, "Check the client's base_url|ended before"),
    ],
)
def test_a_failure_with_status_200_raises_and_keeps_nothing(way, answer, message):
    chat = Server(httpx2.Response(200, html=answer) if isinstance(answer, str) else answer).chat(way)
    with pytest.raises(ReplyError, match=message):
        send(chat, way, "hi")
    assert chat.messages == ()
    assert send(chat, way, "hi").text == "OK."


@every_way
@pytest.mark.parametrize(
    ("stop", "reason", "failed"),
    [
        ("tool_use", "tool_calls", [False, False]),
        ("end_turn", "tool_calls", [False, False]),
        ("max_tokens", "length", [False, True]),
        ("model_context_window_exceeded", "length", [False, True]),
        ("refusal", "refusal", [True, True]),
    ],
)
def test_a_call_that_must_not_run_has_an_error(way, stop, reason, failed):
    chat = Server(response(call(), call(id="toolu_2"), stop=stop)).chat(way)
    reply = send(chat, way, "go")
    assert (reply.stop_reason, [bool(made.error) for made in reply.tool_calls]) == (reason, failed)
    assert send(chat, way, results(chat)).text == "OK."


def test_a_stream_gives_thinking_text_and_whole_calls_in_order():
    answer = response(thinking("First."), thinking("Next."), text("Looking."), call(), stop="tool_use")
    plain = Server(answer).chat().send("go")
    with Server(answer).chat().stream("go") as stream:
        events = list(stream.events())
    assert [event.type for event in events] == ["thinking"] * 4 + ["text"] * 2 + ["tool_call"]
    assert "".join(event.text for event in events[:4]) == stream.reply.thinking == plain.thinking == "First.\n\nNext."
    assert [events[-1].call] == plain.tool_calls
    assert (stream.reply.message, stream.reply.usage) == (plain.message, plain.usage)


@pytest.mark.parametrize(
    ("stop_after", "kept"),
    [
        (1, []),
        (3, [thinking("Hm."), text("Look")]),
        (5, [thinking("Hm."), text("Looking."), call()]),
        (7, [thinking("Hm."), text("Looking."), call(), thinking("So."), text("Al")]),
    ],
)
def test_a_stopped_stream_keeps_text_signed_thinking_and_whole_calls(stop_after, kept):
    blocks = thinking("Hm."), text("Looking."), call(), thinking("So."), text("Also."), call(id="toolu_2")
    server = Server(response(*blocks, stop="tool_use"))
    chat = server.chat()
    with chat.stream("go") as stream:
        pieces = (event for event in stream.events() if event.text)
        for _ in range(stop_after):
            next(pieces)
        stream.stop()
    usage = stream.reply.usage
    assert (stream.reply.stop_reason, usage.input_tokens, usage.output_observed) == ("interrupted", 5, False)
    chat.send("Never mind")
    replies = [n for n, message in enumerate(server.bodies[-1]["messages"]) if message["role"] == "assistant"]
    assert [block for n in replies for block in server.content(n)] == kept


def delta(words, **fields):
    return {"type": "content_block_delta", "delta": {"type": "text_delta", "text": words}, **fields}


@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize(
    "events",
    [
        [OPENING, delta("Hel", index=0), delta("lo", index=0), ENDING],
        [OPENING, delta("Hel"), delta("lo"), ENDING],
        [OPENING, *block_events(0, text("Hello")), {"type": "message_stop"}],
        [*block_events(0, text("Hel")), *block_events(0, text("lo")), ENDING],
    ],
    ids=["no block start", "no index", "no stop reason", "no message start, one index twice"],
)
def test_streams_of_compatible_servers(way, events):
    reply = send(Server(events).chat(way), way, "hi")
    assert (reply.text, reply.stop_reason) == ("Hello", "stop")


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_stream_that_breaks_off_raises_and_keeps_nothing(way):
    chat = Server(as_events(response(text("Hello")))[:-2]).chat(way)
    with pytest.raises(ReplyError, match="ended before its reply"):
        send(chat, way, "hi")
    assert chat.messages == ()


def test_an_incomplete_block_leaves_nothing_in_the_one_that_takes_its_index():
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    broken = [*block_events(1, call())[:2], {"type": "content_block_stop", "index": 1, "incomplete": True}]
    before = [OPENING, *block_events(0, thinking()), *broken]
    server = Server([*before, *block_events(1, fallback), *block_events(2, text("Done.")), ENDING])
    chat = server.chat()
    assert send(chat, "stream", "go").tool_calls == []
    chat.send("more")
    assert server.content(1) == [fallback, text("Done.")]


def test_streamed_arguments_that_are_not_json_give_an_error_and_are_replayed_as_an_object():
    events = block_events(0, call())
    del events[2]
    server = Server([OPENING, *events, ENDING])
    chat = server.chat()
    assert "not a valid JSON object" in send(chat, "stream", "go").tool_calls[0].error
    chat.send(results(chat))
    assert server.content(1)[0]["input"] == {}


@plain_and_streamed
@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10}, (100, 80, True)),
        ({"input_tokens": 100, "prompt_tokens": 100, "cache_read_input_tokens": 80}, (100, 80, True)),
        ({"input_tokens": -5, "cache_read_input_tokens": 80}, (80, 80, True)),
        ({"input_tokens": 100}, (100, 0, False)),
    ],
)
def test_input_is_the_whole_prompt(way, usage, expected):
    got = send(Server(response(text("Hi."), usage=usage)).chat(way), way, "hi").usage
    assert (got.input_tokens, got.cached_input_tokens, got.cache_observed) == expected


def test_stream_counts_are_snapshots_and_null_keeps_the_earlier_value():
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 8780, "cache_creation_input_tokens": 200}
    late = {
        "output_tokens": 98,
        "input_tokens": None,
        "cache_read_input_tokens": 8780,
        "cache_creation_input_tokens": None,
    }
    citation = {"type": "char_location", "cited_text": "x", "document_index": 0}
    client, _ = canned(
        ANTHROPIC,
        event_stream(
            {"type": "message_start", "message": {"content": [], "usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "citations_delta", "citation": citation}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Cited."}},
            {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": late},
        ),
    )
    chat = Conversation(ANTHROPIC, client=client)
    with chat.stream("hi") as stream:
        reply = stream.reply
    assert (reply.usage.cache_hit_ratio, reply.usage.output_tokens, reply.stop_reason) == (8780 / 9980, 98, "length")
    assert chat.preview("more")["messages"][1]["content"] == [
        {"type": "text", "text": "Cited.", "citations": [citation]}
    ]


def test_inner_calls_are_summed():
    calls = [
        {"type": kind, "input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 100}
        for kind in ("compaction", "message")
    ]
    client, _ = canned(ANTHROPIC, {"content": [], "usage": calls[1] | {"iterations": calls}})
    usage = Conversation(ANTHROPIC, client=client).send("hi").usage
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == (220, 200, 4)


@every_way
def test_the_verdict_is_on_the_inner_call_that_read_the_prompt(way):
    def answer(read, written):
        own = {
            "type": "message",
            "input_tokens": 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
        advisor = {"type": "advisor_message", "input_tokens": 9000, "output_tokens": 20}
        return response(text("Hi."), usage=own | {"iterations": [own, advisor]})

    chat = Server(answer(0, 2000), answer(2000, 20)).chat(way)
    send(chat, way, "one")
    reply = send(chat, way, "two")
    assert (reply.verdict, reply.prompt_usage.input_tokens, reply.usage.input_tokens) == ("hit", 2023, 11_023)


@pytest.mark.parametrize(("begun", "continued"), [(0, 1), (1, 0)])
def test_a_call_that_goes_on_under_another_index(begun, continued):
    start, *rest = block_events(continued, call(id="toolu_2", input={"path": "b.py"}))
    events = [OPENING, *block_events(0, call()), start | {"index": begun}, *rest, ENDING]
    reply = send(Server(events).chat(), "stream", "go")
    assert [made.arguments for made in reply.tool_calls] == [{"path": "a.py"}, {"path": "b.py"}]
