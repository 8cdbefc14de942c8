import anthropic
import httpx2
import pytest
from google.oauth2.credentials import Credentials

from support import ANTHROPIC, RULES, calling, canned, event_stream, events, reads_all, results, sent, start
from warmprefix import Conversation, Layer, Message, PromptCacheHint, Request, Text
from warmprefix_anthropic import AnthropicAdapter
from warmprefix_anthropic.models import rules_for

GUIDE = Layer(id="guide", role="user", render="A guide.")
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def markers(body):
    blocks = [
        *((f"tool {n}", tool) for n, tool in enumerate(body.get("tools", []))),
        *((f"system {n}", block) for n, block in enumerate(body.get("system", []))),
        *((f"message {n}", block) for n, message in enumerate(body["messages"]) for block in message["content"]),
        ("top", body),
    ]
    return {place: block["cache_control"].get("ttl", "5m") for place, block in blocks if "cache_control" in block}


def last_markers(emulator):
    return markers(emulator.exchanges[-1].body)


def test_markers_are_placed_afresh_and_never_on_the_dynamic_block(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="now", priority=900, render="now"), cache={"dynamic": "system"})
    for _ in range(6):
        chat.send("hi")
    assert list(last_markers(emulator)) == ["tool 2", "system 0", "message 10"]
    assert "cache_control" not in chat.dumps()


def test_a_wide_step_keeps_the_previous_entry_and_the_tool_marker_gives_way(emulator):
    chat = start(emulator, ANTHROPIC, GUIDE)
    emulator.script(calling(*["grep"] * 12))
    chat.send("go")
    assert list(last_markers(emulator)) == ["tool 2", "system 0", "message 0", "message 1"]
    for n in range(25):
        chat.note(f"note {n}")
    chat.send(results(chat))
    assert list(last_markers(emulator)) == ["system 0", "message 0", "message 1", "message 3"]
    assert reads_all(emulator)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"cache": {"anthropic_max_markers": 2}}, {"system 0": "5m", "message 0": "5m"}),
        ({"cache": {"history": False}}, {"tool 2": "5m", "system 0": "5m"}),
        ({"mode": "task"}, {"tool 2": "1h", "system 0": "1h", "message 0": "1h"}),
        ({"mode": "task", "cache": {"anthropic_ttl": "5m"}}, {"tool 2": "5m", "system 0": "5m", "message 0": "5m"}),
        (
            {"options": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}},
            {"tool 2": "1h", "system 0": "1h", "top": "1h"},
        ),
        (
            {"mode": "task", "options": {"tools": [SEARCH | {"cache_control": {"type": "ephemeral"}}]}},
            {"tool 2": "1h", "tool 3": "5m", "system 0": "5m", "message 0": "5m"},
        ),
        (
            {
                "layers": [Layer(id="rules", render=RULES), GUIDE],
                "options": {
                    "extra_body": {"cache_control": {"type": "ephemeral"}},
                    "tools": [SEARCH | {"cache_control": {"type": "ephemeral"}}],
                },
            },
            {"tool 3": "5m", "system 0": "5m", "message 0": "5m", "top": "5m"},
        ),
    ],
)
def test_budget_and_lifetimes_count_the_users_markers(emulator, arguments, expected):
    start(emulator, ANTHROPIC, **arguments).send("hi")
    assert last_markers(emulator) == expected


def test_writes_are_counted_by_lifetime(emulator):
    with start(emulator, ANTHROPIC, mode="task").stream("hi") as stream:
        assert stream.reply.usage.cache_creation_by_ttl == {3600: emulator.exchanges[0].written_tokens}


def test_an_adapter_works_alone_and_marks_only_legal_blocks(emulator):
    adapter = AnthropicAdapter("claude-opus-5-5", emulator.client(ANTHROPIC))
    message = Message(role="user", parts=[Text(text="look"), Text(text="")])
    hint = PromptCacheHint(stable_system_prompt=RULES, current_end=1)
    body = adapter.encode(Request(model=adapter.model, system=RULES, messages=[message], prompt_cache=hint))
    assert adapter.decode(adapter.call(body)).usage.cache_creation_input_tokens
    assert body["messages"][0]["content"] == [{"type": "text", "text": "look", "cache_control": {"type": "ephemeral"}}]


@pytest.mark.parametrize(
    ("model", "kept"), [("claude-opus-5-5", False), ("claude-opus-4-8", True), ("claude-next", False)]
)
def test_thinking_is_replayed_exactly_and_dropped_at_a_break_only_where_it_is_bound(emulator, model, kept):
    rules = ["one"]
    chat = start(emulator, f"anthropic:{model}", Layer(id="more", render=lambda _: rules[-1]))
    emulator.script(calling(thinking="first thought"), calling(), calling(thinking="later thought"))
    chat.send("go")
    chat.send(results(chat), options={"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}})
    assert emulator.exchanges[1].body["messages"][1]["content"][0] == emulator.exchanges[0].response["content"][0]
    rules.append("two")
    chat.rebuild()
    chat.send(results(chat))
    chat.send(results(chat))
    assert ("first thought" in sent(emulator), "later thought" in sent(emulator)) == (kept, True)
    assert reads_all(emulator)


def test_thinking_that_the_provider_finds_bound_elsewhere_is_dropped(emulator):
    chat = start(emulator, ANTHROPIC)
    emulator.script(calling(thinking="a thought"))
    chat.send("go")
    emulator.fail(400, "Invalid signature in thinking block: it is bound to a different conversation")
    chat.send(results(chat))
    chat.send("more")
    assert [exchange.status for exchange in emulator.exchanges] == [200, 400, 200, 200]
    assert [event.feature for event in events(chat, "cache.fallback")] == ["bound_blocks"]
    assert "a thought" not in sent(emulator)


def test_a_relays_nested_refusal_drops_the_markers_and_is_remembered(emulator):
    raw = "A maximum of 4 blocks with cache_control may be provided. Found 5."
    emulator.fail(400, "", body={"error": {"message": "Provider returned error", "metadata": {"raw": raw}}})
    start(emulator, ANTHROPIC).send("hi")
    start(emulator, ANTHROPIC).send("hi")
    start(emulator, "anthropic:claude-opus-5").send("hi")
    assert [bool(markers(exchange.body)) for exchange in emulator.exchanges] == [True, False, False, True]


def test_a_refusal_that_dropping_does_not_cure_is_raised_and_forgotten(emulator):
    chat = start(emulator, ANTHROPIC)
    emulator.fail(400, "cache_control is wrong", times=2)
    with pytest.raises(anthropic.BadRequestError):
        chat.send("hi")
    chat.send("hi")
    assert [bool(markers(exchange.body)) for exchange in emulator.exchanges] == [True, False, True]


def test_betas_and_headers_travel_outside_the_body(emulator):
    options = {"betas": ["b"], "extra_headers": {"Anthropic-Beta": "a", "x-own": "1"}, "timeout": 5}
    start(emulator, ANTHROPIC, options=options).send("hi")
    (exchange,) = emulator.exchanges
    assert (exchange.headers["anthropic-beta"], exchange.headers["x-own"]) == ("a,b", "1")
    assert not options.keys() & exchange.body.keys()


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_cloud_clients(emulator, cloud):
    shared = {"http_client": httpx2.Client(transport=emulator.transport), "max_retries": 0}
    if cloud == "bedrock":
        model = "us.anthropic.claude-opus-5-5-v1:0"
        client = anthropic.AnthropicBedrock(aws_access_key="a", aws_secret_key="b", aws_region="us-east-1", **shared)
    else:
        model = "claude-opus-5-5@20260901"
        client = anthropic.AnthropicVertex(region="global", project_id="p", credentials=Credentials("dummy"), **shared)
    chat = start(emulator, f"anthropic:{model}", client=client)
    emulator.script(calling(*["grep"] * 12))
    chat.send("go")
    assert chat.send(results(chat)).verdict == "hit"
    assert reads_all(emulator)
    assert "model" not in emulator.exchanges[-1].body


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        ("claude-opus-5", 512),
        ("claude-opus-4-5-20251101", 4096),
        ("claude-opus-4-20250514", 1024),
        ("anthropic.claude-opus-4-7-v1:0", 2048),
        ("claude-sonnet-5", 1024),
        ("claude-sonnet-5-5", 512),
        ("claude-opus-5-9", 1024),
    ],
)
def test_model_names(model, minimum):
    assert rules_for(model).minimum == minimum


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


def test_middleware_that_edits_a_request_leaves_the_history_alone(emulator):
    def shout(request, call_next):
        request.json["messages"][0]["content"][0]["text"] += "!"
        return call_next(request)

    chat = start(emulator, ANTHROPIC, client=emulator.client(ANTHROPIC, middleware=[shout]))
    for _ in range(4):
        chat.send("hi")
    assert {exchange.body["messages"][0]["content"][0]["text"] for exchange in emulator.exchanges} == {"hi!"}
