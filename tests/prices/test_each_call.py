"""Each call at its own rate, from the bytes of a reply to the meter and to both logs."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from explain.loops import explain, run
from providers import bedrock_support
from support import canned, event_stream
from warmprefix import Conversation, Usage
from warmprefix.toolkit import CacheStorage
from warmprefix_prices import Meter, Prices, Rates, cost
from warmprefix_record import Recorder, watch

NOVEMBER = datetime(2026, 11, 2, tzinfo=UTC).timestamp()
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
NO_CACHE = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
TEXT = {"type": "text", "text": "Done."}
SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
]
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


def listed(model, input_tokens=1000, output_tokens=100, **context):
    usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return float(genai_prices.calc_price(usage, model, price_context=context).total_price)


def counts(input_tokens=1000, output_tokens=100, **fields):
    return {"input_tokens": input_tokens, "output_tokens": output_tokens, **NO_CACHE, **fields}


def claude(streamed, blocks=(TEXT,), first=1000, **fields):
    usage = counts(**fields)
    message = {"id": "m", "type": "message", "role": "assistant"}
    if not streamed:
        return message | {"content": list(blocks), "stop_reason": "end_turn", "usage": usage}
    at_end = {name: usage.pop(name) for name in ("input_tokens", "output_tokens", "iterations") if name in usage}
    events = [{"type": "message_start", "message": message | {"content": [], "usage": usage | counts(first, 1)}}]
    for index, block in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": at_end}
    return event_stream(*events, ending, {"type": "message_stop"})


def responses(streamed, **fields):
    usage = {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 0}}
    response = {"id": "r", "status": "completed", "output": [], "usage": usage, **fields}
    if not streamed:
        return response
    begun = {"id": "r", "status": "in_progress", "output": [], "service_tier": "auto"}
    return event_stream(
        {"type": "response.created", "response": begun}, {"type": "response.completed", "response": response}
    )


def chat(streamed, **fields):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}}
    choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": {"content": "Done."}}
    if not streamed:
        return {"choices": [choice], "usage": usage, **fields}
    return event_stream({"choices": [choice], **fields}, {"choices": [], "usage": usage})


def gemini(streamed, **fields):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "cachedContentTokenCount": 0, **fields}
    candidate = {"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}
    response = {"candidates": [candidate], "usageMetadata": usage}
    return event_stream(response) if streamed else response


def converse(streamed, **fields):
    fields["usage"] = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100, "cacheReadInputTokens": 0}
    if not streamed:
        message = {"role": "assistant", "content": [{"text": "Done."}]}
        return {"output": {"message": message}, "stopReason": "end_turn", **fields}
    events = {"messageStart": {"role": "assistant"}, "messageStop": {"stopReason": "end_turn"}, "metadata": fields}
    return b"".join(bedrock_support.frame(*event) for event in events.items())


@pytest.fixture
def paid(tmp_path):
    """What one reply costs, once everything that prices it has agreed."""

    def paid(model, response):
        client, _ = bedrock_support.canned(response) if model.startswith("bedrock") else canned(model, response)
        meter = Meter()
        plugins = [meter, Recorder(tmp_path / "events")]
        with Conversation(model, client=watch(client, tmp_path / "wire"), plugins=plugins) as conversation:
            if isinstance(response, dict):
                reply = conversation.send("Go")
            else:
                with conversation.stream("Go") as stream:
                    list(stream)
                reply = stream.reply
            assert Conversation.loads(conversation.dumps(), client=client).usage == reply.usage
        of_logs = [explain(tmp_path / name)["cost"]["paid"] for name in ("events", "wire")]
        assert [cost(reply.usage, model), *of_logs] == pytest.approx([meter.paid] * 3, abs=1e-6)
        return meter.paid

    return paid


OPUS = "claude-opus-5-5"
ON_BEDROCK = f"global.anthropic.{OPUS}"
ROUTER = "arn:aws:bedrock:us-east-1:123456789012:default-prompt-router/anthropic.claude:1"
PICKED = {"promptRouter": {"invokedModelId": f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{ON_BEDROCK}"}}
TERMS = [
    (f"anthropic:{OPUS}", claude, {"service_tier": "standard", "inference_geo": "not_available"}, 1),
    (f"anthropic:{OPUS}", claude, {"speed": "fast"}, 2),
    (f"anthropic:{OPUS}", claude, {"service_tier": "batch"}, 0.5),
    (f"anthropic:{OPUS}", claude, {"inference_geo": "us"}, 1.1),
    (f"anthropic:{OPUS}", claude, {"inference_geo": "us", "speed": "fast"}, 2.2),
    (f"anthropic:{OPUS}", claude, {"inference_geo": "moon"}, None),
    (f"anthropic:{OPUS}", claude, {"service_tier": "priority"}, None),
    ("anthropic:claude-sonnet-4-6", claude, {"speed": "fast"}, None),
    *(
        (f"{api}:gpt-5.5", reply, {"service_tier": tier}, factor)
        for api, reply in (("openai", responses), ("openai-chat", chat))
        for tier, factor in (("default", 1), ("flex", 0.5), ("priority", 2.5), ("scale", None))
    ),
    ("openai-chat:mistral-nemo", chat, {"system_fingerprint": "fp_ollama"}, None),
    ("gemini:gemini-4-argon", gemini, {"trafficType": "ON_DEMAND", "serviceTier": "standard"}, 1),
    ("gemini:gemini-4-argon", gemini, {"serviceTier": "flex"}, 0.5),
    ("gemini:gemini-4-argon", gemini, {"trafficType": "ON_DEMAND_FLEX"}, 0.5),
    ("gemini:gemini-4-argon", gemini, {"trafficType": "PROVISIONED_THROUGHPUT"}, None),
    (f"bedrock:{ON_BEDROCK}", converse, {"serviceTier": {"type": "default"}}, 1),
    (f"bedrock:{ON_BEDROCK}", converse, {"serviceTier": {"type": "reserved"}}, None),
    (f"bedrock:{ON_BEDROCK}", converse, {"performanceConfig": {"latency": "optimized"}}, None),
]


@streamed_or_not
@pytest.mark.parametrize(("model", "reply", "fields", "factor"), TERMS)
def test_a_reply_is_priced_on_its_own_terms_or_not_at_all(paid, streamed, model, reply, fields, factor):
    expected = factor and factor * listed(model.partition(":")[2].removeprefix("global.anthropic."))
    assert paid(model, reply(streamed, **fields)) == pytest.approx(expected)


@streamed_or_not
def test_a_routers_pick_has_its_own_price(paid, streamed):
    assert paid(f"bedrock:{ROUTER}", converse(streamed, trace=PICKED)) == pytest.approx(listed(OPUS))


@streamed_or_not
def test_an_advisor_and_a_compaction_are_priced_by_their_own_model_and_size(paid, streamed):
    calls = [
        counts(90_000, type="compaction"),
        counts(60_000, type="message"),
        counts(60_000, 2000, type="advisor_message", model=OPUS),
        counts(110_000, type="message"),
    ]
    haiku = "claude-haiku-5-5"  # Its rates are higher above 100,000 tokens.
    expected = sum(listed(haiku, size) for size in (90_000, 60_000, 110_000)) + listed(OPUS, 60_000, 2000)
    assert paid(f"anthropic:{haiku}", claude(streamed, iterations=calls)) == pytest.approx(expected)


def test_an_unknown_advisor_is_named_and_the_rest_is_a_lower_bound(paid, tmp_path):
    calls = [counts(type="message"), counts(type="advisor_message", model="claude-oracle-9")]
    assert paid(f"anthropic:{OPUS}", claude(False, iterations=calls)) is None
    assert explain(tmp_path / "wire")["cost"]["paid_at_least"] == pytest.approx(listed(OPUS))
    assert "No price is known for claude-oracle-9." in run("explain", tmp_path / "wire").stdout


@streamed_or_not
@pytest.mark.parametrize(
    ("output", "category", "share"), [(30, "cyber", 1), (0, "cyber", 0), (0, "bio", 1), (0, "new", None)]
)
def test_a_model_that_declined_is_paid_as_its_refusal_is_billed(paid, streamed, output, category, share):
    fable = "claude-fable-5"
    calls = [counts(1000, output, type="message", model=fable), counts(type="fallback_message", model=OPUS)]
    trigger = {"type": "refusal", "category": category}
    handover = {"type": "fallback", "from": {"model": fable}, "to": {"model": OPUS}, "trigger": trigger}
    expected = None if share is None else share * listed(fable, 1000, output) + listed(OPUS)
    assert paid(f"anthropic:{fable}", claude(streamed, [handover, TEXT], iterations=calls)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "summed", "is_known"), [(40_000, 90_000, True), (60_000, 130_000, False), (110_000, 230_000, True)]
)
def test_passes_that_are_only_summed_are_not_taken_for_one_long_prompt(paid, first, summed, is_known):
    response = claude(True, [*SEARCH, TEXT], first, input_tokens=summed)
    expected = listed("claude-haiku-5-5", summed) if is_known else None
    assert paid("anthropic:claude-haiku-5-5", response) == pytest.approx(expected)


def test_an_ordinary_reply_saves_nothing_of_its_terms():
    client, _ = canned(f"anthropic:{OPUS}", claude(False, service_tier="standard", inference_geo="global"))
    usage = Conversation(f"anthropic:{OPUS}", client=client).send("Go").usage
    assert usage.model_dump().keys() == Usage().model_dump().keys()
    assert not {"speed", "tier", "further_calls"} & usage.model_dump().keys()


def test_a_copy_with_other_cache_counts_changes_the_call_that_read_the_prompt():
    own = Usage(input_tokens=10_000, output_tokens=0, cached_input_tokens=0, speed="fast")
    usage = own.with_calls([Usage(input_tokens=5000, output_tokens=0, cached_input_tokens=500, model="claude-opus-5")])
    fast, advisors = Prices().rates(OPUS, usage=usage), Prices().rates("claude-opus-5")
    warm, cold = (usage.model_copy(update={"cached_input_tokens": read}) for read in (8500, 0))
    assert cost(usage, OPUS) - cost(warm, OPUS) == pytest.approx(8000 * (fast.input - fast.read) / 1e6)
    assert cost(cold, OPUS) == pytest.approx((10_000 * fast.input + 5000 * advisors.input) / 1e6)


def test_a_sum_has_a_rate_only_if_its_calls_share_one():
    plain, fast = Usage(input_tokens=1000, output_tokens=100), Usage(input_tokens=1000, output_tokens=100, speed="fast")
    assert cost(sum([Usage(), fast, fast]), OPUS) == pytest.approx(4 * listed(OPUS))
    assert cost(plain + fast, OPUS) is cost(fast + plain + plain, OPUS) is None


def test_a_tier_has_no_price_before_its_date_or_beyond_its_sizes():
    usage = Usage(input_tokens=1000, output_tokens=100, tier="priority")
    assert not Prices().charge(usage, "gpt-5.5", NOVEMBER).unpriced
    assert Prices().charge(usage, "gpt-5.5", NOVEMBER - 90 * 86_400).unpriced == ("gpt-5.5 (priority)",)
    assert cost(usage.model_copy(update={"input_tokens": 300_000}), "gpt-5.5") is None


def test_own_rates_are_for_the_terms_that_they_name(tmp_path):
    usage = Usage(input_tokens=10**6, output_tokens=0, tier="flex")
    rates = {"gpt-5.5": Rates(input=2, output=0, read=0)}
    assert cost(usage, "openai:gpt-5.5", prices=Prices(rates)) is None
    (tmp_path / "prices").write_text(json.dumps({"gpt-5.5 (flex)": {"input": 1, "output": 0, "read": 0}}))
    prices = Prices.from_file(tmp_path / "prices")
    assert (cost(usage, "openai:gpt-5.5", prices=prices), prices.unused(["gpt-5.5"])) == (1, [])


def test_storage_across_a_change_of_price_is_paid_at_both():
    meter = Meter()
    stored = {"model": "gemini:gemini-3.8-flash", "created_tokens": 10**6, "token_seconds": 3 * 3600 * 10**6}
    meter.on_event(CacheStorage(**stored, time=NEW_YEAR - 3600))
    assert meter.paid == pytest.approx(0.75 + 0.5 + 2 * 1.0)


openai_formats = pytest.mark.parametrize(("api", "reply"), [("openai", responses), ("openai-chat", chat)])


@streamed_or_not
@openai_formats
@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("gpt-5", "gpt-5-mini-2025-08-07"),
        ("anthropic/claude-opus-4.6", "openai/gpt-5-mini"),
        ("openrouter/auto", "openai/gpt-5-mini"),
        ("gpt-5", "somebodys-own"),
    ],
)
def test_a_gateways_fallback_has_its_own_price(paid, api, reply, streamed, asked, answered):
    expected = cost(Usage(input_tokens=1000, output_tokens=100), answered)
    assert paid(f"{api}:{asked}", reply(streamed, model=answered)) == pytest.approx(expected)


@openai_formats
@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("gpt-5", "gpt-5"),
        ("gpt-5", "gpt-5-2025-08-07"),
        ("gpt-4", "gpt-4-0613"),
        ("gpt-5", "openai/gpt-5"),
        ("anthropic/claude-opus-4.6:nitro", "anthropic/claude-4.6-opus-20260205"),
        ("claude-opus-4-6", "us.anthropic.claude-opus-4-6-v1:0"),
    ],
)
def test_another_spelling_is_not_saved_and_keeps_the_users_rates(tmp_path, api, reply, asked, answered):
    client, _ = canned(f"{api}:{asked}", reply(False, model=answered))
    conversation = Conversation(f"{api}:{asked}", client=watch(client, tmp_path / "wire"))
    assert conversation.send("Go").usage.model is None

    (tmp_path / "prices").write_text(json.dumps({asked: {"input": 1, "output": 0, "read": 0}}))
    assert explain(tmp_path / "wire", "--prices", tmp_path / "prices")["cost"]["paid"] == 0.001
