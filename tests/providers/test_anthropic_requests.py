"""Options, limits, refused features, cloud clients, and what the adapter says of its cache."""

import base64
import json
import struct
import zlib
from typing import Any

import anthropic
import httpx2
import pytest
from google.oauth2.credentials import Credentials
from pydantic import BaseModel, Field

from providers.anthropic_support import (
    Server,
    as_events,
    call,
    every_way,
    markers,
    refusal,
    response,
    send,
    text,
    thinking,
)
from support import ANTHROPIC, calling, events, reads_all, results, sent, start
from warmprefix import Config, Conversation, Layer, PromptCacheHint
from warmprefix.toolkit import Overflow
from warmprefix_anthropic import AnthropicAdapter

HAIKU = "anthropic:claude-haiku-4-5"
FORCED = {"tool_choice": {"type": "any"}}


@pytest.fixture(autouse=True)
def strict(emulator):
    emulator.strict = True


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
        ("claude-opus-4-7", 2048),
        ("anthropic.claude-opus-4-7-v1:0", 4096),
        ("claude-sonnet-5", 1024),
        ("claude-sonnet-5-5", 512),
        ("claude-opus-5-9", 512),
    ],
)
def test_model_names(model, minimum):
    assert AnthropicAdapter(model).profile.min_cache_tokens == minimum


def test_middleware_that_edits_a_request_leaves_the_history_alone(emulator):
    def shout(request, call_next):
        request.json["messages"][0]["content"][0]["text"] += "!"
        return call_next(request)

    chat = start(emulator, ANTHROPIC, client=emulator.client(ANTHROPIC, middleware=[shout]))
    for _ in range(4):
        chat.send("hi")
    assert {exchange.body["messages"][0]["content"][0]["text"] for exchange in emulator.exchanges} == {"hi!"}


def aws_frame(event):
    """One message of AWS's binary event stream."""
    headers = b""
    for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event")):
        headers += struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_bedrock_stream(way):
    frames = b"".join(map(aws_frame, as_events(response(thinking(), text("Looking."), call(), stop="tool_use"))))
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=frames))
    sdk, http = anthropic.AnthropicBedrock, httpx2.Client
    if way == "astream":
        sdk, http = anthropic.AsyncAnthropicBedrock, httpx2.AsyncClient
    client = sdk(aws_access_key="a", aws_secret_key="b", aws_region="us-east-1", http_client=http(transport=transport))
    reply = send(Conversation("anthropic:us.anthropic.claude-opus-5-5-v1:0", client=client), way, "go")
    assert (reply.thinking, reply.text, reply.usage.output_tokens) == ("Hm.", "Looking.", 7)
    assert reply.tool_calls[0].arguments == {"path": "a.py"}


def test_caches_are_told_apart_by_key_and_by_vertex_project():
    def owner(client):
        return AnthropicAdapter("claude-opus-5-5", client).cache_owner

    def vertex(project):
        return anthropic.AnthropicVertex(
            region="global", project_id=project, credentials=Credentials("d"), http_client=http
        )

    http = httpx2.Client(transport=httpx2.MockTransport(Server()))
    assert owner(vertex("one")) == owner(vertex("one")) != owner(vertex("two"))
    assert owner(Server().client()) == owner(Server().client()) != owner(Server().client().copy(api_key="other"))


def manual_thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 8192),
        (manual_thinking(2000), 8192),
        (manual_thinking(8192), 16384),
        ({"extra_body": manual_thinking(10_000)}, 18_192),
        (manual_thinking(60_000), 64_000),
        (manual_thinking(10_000) | {"max_tokens": 12_000}, 12_000),
    ],
)
def test_the_default_limit_leaves_room_beside_a_thinking_budget(emulator, options, limit):
    start(emulator, HAIKU, options=options).send("hi")
    assert emulator.exchanges[0].body["max_tokens"] == limit


@pytest.mark.parametrize("way", ["send", "asend"])
def test_a_large_limit_needs_no_stream_and_gets_time(way):
    server = Server()
    send(server.chat(way, options={"max_tokens": 64_000}), way, "hi")
    assert server.requests[0].extensions["timeout"]["read"] == 1800


def test_the_users_timeout_stands_under_a_large_limit():
    server = Server()
    server.chat(options={"max_tokens": 64_000, "timeout": 7}).send("hi")
    Conversation(ANTHROPIC, client=server.client().copy(timeout=9), options={"max_tokens": 64_000}).send("hi")
    assert [request.extensions["timeout"]["read"] for request in server.requests] == [7, 9]


class Ticket(BaseModel):
    title: str = Field(max_length=20)
    priority: int = Field(default=1, ge=1)


class Tree(BaseModel):
    children: list["Tree"]


class Bag(BaseModel):
    things: dict[str, Any]


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [({}, 0), ({"options": FORCED}, 1), ({"output": Ticket}, 1), ({"options": manual_thinking(2000)}, 2001)],
)
def test_a_prewarm_renews_the_entry_with_the_least_output(emulator, arguments, limit):
    chat = start(emulator, HAIKU, **arguments)
    chat.send("hi")
    emulator.advance(200)
    chat.prewarm()
    assert emulator.exchanges[-1].body["max_tokens"] == limit
    emulator.advance(200)
    chat.send("more")
    assert reads_all(emulator, earlier=0)


def test_a_server_that_refuses_no_output_is_asked_for_one_token(emulator):
    emulator.fail(400, "max_tokens: must be greater than or equal to 1")
    start(emulator, ANTHROPIC).prewarm()
    start(emulator, ANTHROPIC).prewarm()
    assert [exchange.body["max_tokens"] for exchange in emulator.exchanges] == [0, 1, 1]


@every_way
def test_a_conversations_output_type_is_the_apis_format(way):
    server = Server(response(text('{"title": "Crash", "priority": 2}')))
    chat = server.chat(way, output=Ticket, options={"output_config": {"effort": "low"}})
    assert send(chat, way, "File it").parsed == Ticket(title="Crash", priority=2)
    config = server.bodies[0]["output_config"]
    assert (config["effort"], list(config["format"]["schema"]["properties"])) == ("low", ["title", "priority"])
    assert '"maxLength": 20' in config["format"]["schema"]["properties"]["title"]["description"]


@pytest.mark.parametrize(
    ("model", "output"), [(ANTHROPIC, Tree), (ANTHROPIC, Bag), ("anthropic:claude-opus-4", Ticket)]
)
def test_a_type_that_cannot_be_enforced_goes_in_a_note(emulator, model, output):
    start(emulator, model, output=output).send("go")
    body = emulator.exchanges[0].body
    assert "output_config" not in body
    assert next(iter(output.model_fields)) in json.dumps(body["messages"])


def test_one_calls_output_type_keeps_the_cache(emulator):
    chat = start(emulator, ANTHROPIC)
    emulator.script("Hello.", '{"title": "Crash"}')
    chat.send("hi")
    assert chat.send("File it", output=Ticket).parsed.title == "Crash"
    assert reads_all(emulator)


def test_a_server_without_the_format_field_gets_a_note(emulator):
    emulator.fail(400, "output_config.format: Extra inputs are not permitted")
    emulator.script('{"title": "Crash"}')
    assert start(emulator, ANTHROPIC, output=Ticket).send("File it").parsed.title == "Crash"
    assert ["output_config" in exchange.body for exchange in emulator.exchanges] == [True, False]
    assert "priority" in sent(emulator)


def test_a_summary_is_asked_for_as_prose_and_forbids_calls_only_on_a_retry(emulator):
    chat = start(emulator, ANTHROPIC, output=Ticket, options=FORCED)
    for _ in range(4):
        chat.send("hi")
    emulator.script(calling(), "A summary.")
    assert chat.compact() == "A summary."
    asked = [(exchange.body.get("tool_choice"), exchange.body.get("output_config")) for exchange in emulator.exchanges]
    assert asked[-2:] == [(None, None), ({"type": "none"}, None)]


@every_way
def test_thinking_that_no_longer_verifies_is_dropped_for_good(way):
    server = Server(
        response(thinking(), text("One.")), refusal("messages.1.content.0: Invalid `signature` in `thinking` block")
    )
    chat = server.chat(way, model="anthropic:claude-opus-4-8")
    for _ in range(3):
        send(chat, way, "go")
    assert [server.kinds(request)[1] for request in (1, 2, 3)] == [["thinking", "text"], ["text"], ["text"]]
    assert [event.feature for event in events(chat, "cache.fallback")] == ["provider_blocks"]


def test_a_refused_hour_becomes_five_minutes(emulator):
    emulator.refuse("ttl")
    chat = start(emulator, ANTHROPIC, mode="task")
    chat.send("hi")
    assert set(markers(emulator.exchanges[-1].body).values()) == {"5m"}
    assert events(chat, "model.request")[-1].lifetime_seconds == 300


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("prompt is too long: 210345 tokens > 200000 maximum", Overflow(200_000)),
        ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", Overflow(191_808)),
        (
            "This model's maximum context length is 32768 tokens. However, you requested 8192 output tokens",
            Overflow(24_576),
        ),
        ("Input is too long for requested model.", Overflow(None)),
        ("temperature: Extra inputs are not permitted", None),
    ],
)
def test_overflow_errors(message, expected):
    server = Server(refusal(message))
    with pytest.raises(anthropic.BadRequestError) as raised:
        server.chat().send("hi")
    assert AnthropicAdapter("claude-opus-5-5").overflow(raised.value) == expected
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("cache", "ttl_seconds", "seconds", "write"),
    [({}, 300, 300, 1.25), ({}, 301, 3600, 2), ({}, 86_400, 3600, 2), ({"anthropic_ttl": "5m"}, 3600, 300, 1.25)],
)
def test_an_entry_lasts_exactly_as_long_as_its_marker_asks(cache, ttl_seconds, seconds, write):
    adapter = AnthropicAdapter("claude-opus-5-5", config=Config(prompt_cache=cache))
    hint = PromptCacheHint(ttl_seconds=ttl_seconds)
    terms = adapter.cache_terms(hint, {})
    assert (adapter.lifetime(hint), terms.longest_retention, terms.write_price) == (seconds, seconds, write)


@pytest.mark.parametrize(("pause", "verdict"), [(290, "hit"), (310, "expired")])
def test_an_expiry_is_used_to_tidy(emulator, monkeypatch, pause, verdict):
    monkeypatch.setattr("time.time", emulator.now)
    plan = ["The old plan."]
    chat = start(emulator, ANTHROPIC, Layer(id="plan", render=lambda _: plan[-1]))
    chat.send("hi")
    plan.append("The new plan.")
    emulator.advance(pause)
    assert chat.send("more").verdict == verdict
    assert ("The old plan." in sent(emulator)) == (verdict == "hit")


@pytest.mark.parametrize(
    ("model", "window", "read", "retention"),
    [
        ("claude-opus-5-5", 1_000_000, 0.05, 300),
        ("claude-fable-5-2", 1_000_000, 0.025, 300),
        ("claude-haiku-4-5@20251001", 200_000, 0.1, 300),
        ("claude-opus-5-9", 1_000_000, 0.05, 300),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", None, None, 300),
        ("deepseek-v4", None, None, None),
    ],
)
def test_what_is_not_known_of_a_model_is_none(model, window, read, retention):
    adapter = AnthropicAdapter(model)
    terms = adapter.cache_terms(PromptCacheHint(), {})
    assert (adapter.profile.max_input_tokens, adapter.profile.read_price) == (window, read)
    assert (terms.renewal_price, terms.longest_retention) == (read, retention)


@pytest.mark.parametrize(
    "options",
    [
        manual_thinking(2000),
        {"extra_body": manual_thinking(2000)},
        {"context_management": {"edits": [{"type": "compact_1"}]}},
    ],
)
def test_a_ping_that_may_bill_output_has_no_price(options):
    assert AnthropicAdapter("claude-opus-5-5").cache_terms(PromptCacheHint(), options).renewal_price is None
