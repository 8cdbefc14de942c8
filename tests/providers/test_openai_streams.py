"""Streams in every dialect: their events, their reply, and what a stopped one keeps."""

import pytest

from support import CHAT, RESPONSES, canned, event_stream
from warmprefix import Message, Reply, ReplyError, Request, Text
from warmprefix.toolkit import Attempt
from warmprefix_openai import ChatCompletionsAdapter, ResponsesAdapter

USAGE = {"prompt_tokens": 12, "completion_tokens": 4}
QUESTION = Message(role="user", parts=(Text(text="go"),))


class Played:
    """A stream through the SDK and the adapter. With `stop_after`, it is stopped after that many events."""

    def __init__(self, model, chunks, stop_after=None):
        client, _ = canned(model, event_stream(*chunks))
        self.adapter = (ResponsesAdapter if model == RESPONSES else ChatCompletionsAdapter)("any", client)
        self.events = []
        with Attempt(managed=True) as attempt:
            for item in self.adapter.stream({"model": "any"}):
                if isinstance(item, Reply):
                    self.reply = item
                    return
                if item:
                    self.events.append(item)
                if len(self.events) == stop_after:
                    self.reply = attempt.partial()
                    return

    def text_of(self, kind):
        return "".join(event.text for event in self.events if event.type == kind)

    @property
    def announced(self):
        return [event.call for event in self.events if event.type == "tool_call"]

    @property
    def replayed(self):
        message = self.reply.message.model_copy(update={"origin": f"{self.adapter.identity}:any"})
        body = self.adapter.encode(Request(model="any", messages=(QUESTION, message)))
        return body.get("input", body.get("messages"))[1:]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = '{"n": 1}', '{"n": 2}'


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [
                piece("", "f", index=0, id="a"),
                piece(A, index=0),
                piece(B[:3], "f", index=1, id="b"),
                piece(B[3:], index=1),
            ],
            id="numbered",
        ),
        pytest.param([piece(A[:3], "f", id="a"), piece(A[3:]), piece(B[:3], "f", id="b"), piece(B[3:])], id="no index"),
        pytest.param([piece(A, "f", index=0, id="a"), piece(B, "f", index=0, id="b")], id="one index"),
        pytest.param([piece(A, "f", index=0, id=""), piece(B, "f", index=0, id="")], id="one index, no id"),
        pytest.param([piece(A, "f"), piece(B, "f")], id="no index, no id"),
        pytest.param([piece(A, "f", id="a"), piece(B, "f", id="a")], id="no index, one id"),
        pytest.param(
            [piece(A[:3], "f", index=0), piece(B[:3], "f", index=1), piece(B[3:], index=1), piece(A[3:], index=0)],
            id="interleaved",
        ),
        pytest.param(
            [piece(A[:3], "f", index=0, id="a"), piece(A[3:], "f", index=0, id="a"), piece(B, "f", index=1)],
            id="name repeated",
        ),
        pytest.param(
            [piece(A[:3], "f", index=0, id="a"), piece(A[3:], index=0, id="z"), piece(B, "f", index=1)],
            id="an id for each piece",
        ),
        pytest.param([piece("{}", "f", index=0), piece(A, index=0), piece(B, "f", index=1)], id="placeholder first"),
        pytest.param(
            [piece(A, "f", index=0, id="a"), piece(A, "f", index=0, id="a"), piece(B, "f", index=1)], id="sent twice"
        ),
        pytest.param([piece({"n": 1}, "f", index=0), piece({"n": 2}, "f", index=1)], id="objects"),
        pytest.param(
            [piece(A, "f", index=0, id="a"), piece("", "f", index=0, id="b"), piece(B, index=1)],
            id="begun under the index before",
        ),
        pytest.param(
            [piece(A, "f", index=0, id="a"), piece("", "f", index=0, id="b"), piece(B, "f", index=1, id="b")],
            id="begun under the index before, name repeated",
        ),
        pytest.param(
            [piece(A, "f", index=0, id="a"), piece("", "f", index=1, id="b"), piece(B, index=0)],
            id="continued under the index before",
        ),
        pytest.param(
            [piece("", "f", index=0), piece(A[:3], index=1), piece(A[3:], index=2), piece(B, "f", index=3)],
            id="an index for each piece",
        ),
        pytest.param(
            [piece("", "", index=0, id=""), piece(A, "f", index=1), piece(B, "f", index=2), piece("", index=3)],
            id="empty pieces",
        ),
    ],
)
def test_calls_in_pieces(pieces):
    played = Played(CHAT, [*pieces, delta("tool_calls")])
    assert [(call.name, call.arguments) for call in played.reply.tool_calls] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert played.announced == played.reply.tool_calls


def test_empty_fields_of_the_other_kind_of_call_are_ignored():
    no_custom, no_function = {"name": "", "input": ""}, {"name": "", "arguments": ""}
    played = Played(
        CHAT,
        [
            piece(A[:3], "f", index=0, id="a", custom=no_custom),
            piece(A[3:], "", index=0, id="", custom=no_custom),
            piece("", "", index=1, id="b", custom={"name": "sql", "input": "select"}),
            piece("", "", index=1, id="", custom={"name": "", "input": " 1"}),
            delta("", function_call=no_function) | {"usage": USAGE},
        ],
    )
    assert played.replayed[0]["tool_calls"] == [
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": A}},
        {"id": "b", "type": "custom", "custom": {"name": "sql", "input": "select 1"}},
    ]


def test_a_call_is_announced_once_the_next_begins_and_a_cut_one_never():
    played = Played(CHAT, [piece(A, "f", index=0), piece(B, "f", index=1), delta(content="!"), delta("length")])
    assert [event.type for event in played.events] == ["tool_call", "text"]
    assert [call.error is None for call in played.reply.tool_calls] == [True, False]


def test_usage_ends_a_stream_that_has_no_finish_reason():
    reply = Played(CHAT, [delta(content="Low "), delta(content="tide."), {"choices": [], "usage": USAGE}]).reply
    assert (reply.text, reply.stop_reason, reply.usage.input_tokens) == ("Low tide.", "stop", 12)


@pytest.mark.parametrize("last", [delta(content="Low "), delta(role="assistant", content="")])
def test_a_running_count_does_not_end_a_stream(last):
    with pytest.raises(ReplyError):
        Played(CHAT, [last | {"usage": USAGE}])


def block(text, signature=""):
    return {"type": "thinking", "thinking": text, "signature": signature}


def detail(text, **fields):
    return {"type": "reasoning.text", "text": text, **fields}


def mistral(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("deltas", "fields"),
    [
        ([{"reasoning_content": "Too "}, {"reasoning_content": "hot."}], {"reasoning_content": "Too hot."}),
        ([{"reasoning": "Too "}, {"reasoning": "hot."}], {"reasoning": "Too hot."}),
        (
            [{"thinking_blocks": [entry]} for entry in (block("Too "), block("", "s"), block("hot.", "t"))],
            {"thinking_blocks": [block("Too ", "s"), block("hot.", "t")]},
        ),
        (
            [{"thinking_blocks": [entry]} for entry in (block("Too "), block("hot."), block("Too hot.", "s"))],
            {"thinking_blocks": [block("Too hot.", "s")]},
        ),
        (
            [{"reasoning": text, "reasoning_details": [detail(text)]} for text in ("Too ", "hot.")],
            {"reasoning_details": [detail("Too hot.")]},
        ),
        (
            [{"content": ""}, {"content": [mistral("Too ")]}, {"content": [mistral("hot.")]}],
            {"content": [mistral("Too hot."), {"type": "text", "text": "Cool it."}]},
        ),
    ],
)
def test_thinking_in_fragments(deltas, fields):
    played = Played(CHAT, [*(delta(**entry) for entry in deltas), delta(content="Cool "), delta("stop", content="it.")])
    assert played.text_of("thinking") == played.reply.thinking == "Too hot."
    assert played.text_of("text") == played.reply.text == "Cool it."
    assert played.replayed == [{"role": "assistant", "content": "Cool it."} | fields]


def test_a_stopped_completion_keeps_text_and_signed_thinking():
    chunks = [
        delta(reasoning_content="a", thinking_blocks=[block("a", "s"), block("b")]),
        delta(content="Half") | {"usage": USAGE},
        delta("stop", content=" more"),
    ]
    played = Played(CHAT, chunks, stop_after=2)
    assert played.replayed == [{"role": "assistant", "content": "Half", "thinking_blocks": [block("a", "s")]}]
    assert not played.reply.usage.input_observed


def test_a_stopped_completion_keeps_whole_calls_with_their_reasoning():
    chunks = [delta(reasoning_content="a"), piece(A, "f", index=0, id="a"), piece(B[:3], "f", index=1, id="b")]
    played = Played(CHAT, chunks, stop_after=2)
    assert [call.id for call in played.reply.tool_calls] == ["a"]
    assert played.replayed[0]["reasoning_content"] == "a"


SUMMARY = [{"type": "summary_text", "text": text} for text in ("First.", "Second.")]
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "sealed"}
SAID = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Fine."}]}


def call(call_id, status="completed"):
    return {"type": "function_call", "call_id": call_id, "name": "f", "arguments": A, "status": status}


def event(kind, index, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


def added(index, item):
    return event("output_item.added", index, item=item)


def done(index, item):
    return event("output_item.done", index, item=item)


def ended(*output, status="completed"):
    return {"type": f"response.{status}", "response": {"status": status, "output": list(output)}}


IN_ORDER = [
    added(0, THOUGHT | {"encrypted_content": "early"}),
    event("reasoning_summary_text.delta", 0, summary_index=0, delta="First."),
    event("reasoning_summary_text.delta", 0, summary_index=1, delta="Second."),
    done(0, THOUGHT),
    added(1, SAID | {"content": []}),
    event("output_text.delta", 1, delta="Fi"),
    event("output_text.delta", 1, delta="ne."),
    done(1, SAID),
    added(2, call("a", "in_progress")),
    done(2, call("a")),
    added(3, call("b", "in_progress")),
    done(3, call("b")),
    ended(),
]


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param(IN_ORDER, id="in order"),
        pytest.param([IN_ORDER[n] for n in (0, 1, 2, 4, 5, 6, 7, 8, 10, 11, 9, 3, 12)], id="done in another order"),
        pytest.param([chunk | {"output_index": None} for chunk in IN_ORDER], id="no index"),
        pytest.param([chunk | {"output_index": 0} for chunk in IN_ORDER], id="one index"),
        pytest.param(
            [IN_ORDER[n] | {"output_index": None} for n in (0, 1, 2, 4, 5, 6, 8, 10, 3, 7, 9, 11, 12)],
            id="no index, all done at the end",
        ),
    ],
)
def test_a_response_is_put_in_order(chunks):
    played = Played(RESPONSES, chunks)
    assert played.replayed == [THOUGHT, SAID, call("a"), call("b")]
    assert played.text_of("thinking") == played.reply.thinking == "First.\n\nSecond."
    assert played.text_of("text") == "Fine."
    assert played.announced == played.reply.tool_calls


def test_a_cut_item_that_is_never_done_is_in_the_reply():
    cut = call("b", "incomplete")
    played = Played(RESPONSES, [done(0, call("a")), added(1, cut), ended(call("a"), cut, status="incomplete")])
    assert [made.error is None for made in played.reply.tool_calls] == [True, False]
    assert played.announced == played.reply.tool_calls[:1]


HALF = SAID | {"status": "incomplete", "content": [{"type": "output_text", "text": "Fi", "annotations": []}]}


@pytest.mark.parametrize(("stop_after", "kept"), [(1, []), (3, [THOUGHT, HALF]), (5, [THOUGHT, SAID, call("a")])])
def test_what_a_stopped_response_keeps(stop_after, kept):
    played = Played(RESPONSES, IN_ORDER, stop_after)
    assert played.replayed == kept
    assert not played.reply.usage.input_observed
