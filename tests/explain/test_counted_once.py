"""In other programs' logs, each call counts once and at its own rate."""

import json
import shutil

import pytest

from explain.loops import explain, loop, write_lines
from explain.writers import START, Rollout, claude_turn, export, har, litellm, otel, send
from support import ANTHROPIC
from warmprefix import Conversation, Usage
from warmprefix_prices import Prices
from warmprefix_record import Recorder, watch

LATER = 50 * 86_400  # The list has tiers from October 2026 on.
NEW_YEAR = 1_798_761_600
OPUS = "claude-opus-5-5"


@pytest.fixture
def report(tmp_path):
    def report(*files):
        return explain(*(write_lines(tmp_path / f"log{number}", lines) for number, lines in enumerate(files)))

    return report


def standard(model, input_tokens=8000, output_tokens=50):
    return Prices().charge(Usage(input_tokens=input_tokens, output_tokens=output_tokens), model, START + LATER).paid


def span(id, parent="", tokens=8000, output=50, operation="chat", **more):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.request.model": "gpt-5.5"}
    if tokens:
        attributes |= {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": output}
    return export(attributes | more, START + LATER + len(id), traceId="t", spanId=id, parentSpanId=parent)


def one_export(lines):
    return [{"resourceSpans": [resource for line in lines for resource in line["resourceSpans"]]}]


def reply(id):
    return {"gen_ai.response.id": id}


TRACES = {
    "nested": ([span("ab", "a"), span("a")], [8000]),
    "three deep": ([span("abc", "ab"), span("ab", "a"), span("a")], [8000]),
    "with a span between": ([span("abc", "ab"), span("ab", "a", 0, operation="post"), span("a")], [8000]),
    "outer without usage": ([span("ab", "a"), span("a", tokens=0)], [8000]),
    "outer sums two": ([span("ab", "a"), span("abc", "a", 9000), span("a", "", 17_000, 100)], [8000, 9000]),
    "side by side": ([span("a", **reply("r")), span("bb", **reply("r"))], [8000]),
    "a gateway's own id": ([span("ab", "a", **reply("r")), span("a", **reply("g"))], [8000]),
    "a tool's own call": ([span("ab", "a", 9000, **reply("r")), span("a", **reply("q"))], [8000, 9000]),
    "two equal calls": ([span("ab", "a"), span("abc", "a"), span("a", operation="invoke_agent")], [8000, 8000]),
    "its own parent": ([span("a", "a")], [8000]),
}


@pytest.mark.parametrize("layout", [list, one_export, lambda lines: one_export(lines[::-1]), lambda lines: lines * 2])
@pytest.mark.parametrize("trace", TRACES)
def test_spans_of_one_call_count_once(report, trace, layout):
    lines, sizes = TRACES[trace]
    found = report(layout(lines))
    assert (len(found["requests"]), found["input_tokens"]) == (len(sizes), sum(sizes))
    assert found["cost"]["paid"] == pytest.approx(sum(standard("gpt-5.5", size) for size in sizes))


def test_an_outer_span_may_come_first_or_have_the_only_usage(report):
    for lines in ([span("a"), span("ab", "a")], one_export([span("ab", "a", 0), span("a")])):
        assert report(lines)["cost"]["paid"] == pytest.approx(standard("gpt-5.5"))


def test_the_outer_span_gives_the_prompt_and_the_inner_one_the_tier(report):
    prompts = loop("openai-chat", steps=3)
    prompts[2].system += " Be brief."
    sent = send(prompts)
    lines = []
    for outer, (prompt, exchange, _) in zip(otel(sent), sent, strict=True):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": prompt.model,
            "gen_ai.usage.input_tokens": exchange.input_tokens,
            "openai.response.service_tier": "scale",
        }
        lines += [export(attributes, exchange.time + 0.01, "sdk", parentSpanId=f"{exchange.time}"), outer]
    found, alone = report(lines), report(otel(sent))
    assert [request["cause"] for request in found["requests"]] == [None, None, "system_changed"]
    assert found["cached_input_tokens"] == alone["cached_input_tokens"] > 0
    assert (found["cost"]["paid"], alone["cost"]["paid"] > 0) == (None, True)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"openai.response.service_tier": "flex"}, standard("gpt-5.5") / 2),
        ({"openai.response.service_tier": "default", "openai.request.service_tier": "flex"}, standard("gpt-5.5")),
        ({"gen_ai.response.model": "gpt-5.4-mini"}, standard("gpt-5.4-mini")),
        ({"gen_ai.provider.name": "ollama"}, None),
        ({"gen_ai.request.model": OPUS, "anthropic.beta": "fast-mode-2026-02-01"}, None),
        ({"gen_ai.request.model": OPUS, "anthropic.beta": "advisor-tool-2026-03-01"}, None),
        ({"gen_ai.request.model": OPUS, "anthropic.usage.compaction.input_tokens": 900}, None),
    ],
)
def test_a_span_is_priced_on_its_terms(report, attributes, expected):
    assert report([span("a", **attributes)])["cost"]["paid"] == pytest.approx(expected)


def test_overlapping_hars_count_each_exchange_once(report):
    sent = send(loop("anthropic", steps=4))
    assert report(har(sent[:3]), har(sent[2:]))["cost"] == report(har(sent))["cost"]


def test_only_the_last_line_of_a_claude_code_reply_may_tell_of_its_advisor(report):
    lines = claude_turn("a", LATER, 0, 9000) + claude_turn("b", LATER + 10, 9000, 500)
    plain = report(lines)
    usage = lines[2]["message"]["usage"]
    advice = {"type": "advisor_message", "model": "claude-fable-5", "input_tokens": 8000, "output_tokens": 50}
    usage["iterations"] = [usage | {"type": "message"}, advice]
    found = report(lines, lines)
    assert found["cost"]["paid"] == pytest.approx(plain["cost"]["paid"] + standard("claude-fable-5"))
    assert [request["verdict"] for request in found["requests"]] == ["cold", "hit"]


def test_codex_is_priced_at_its_threads_tier_and_not_on_a_local_server(report):
    rollout = Rollout().turn(LATER, 8000, 0, "gpt-5.5")
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    rollout.add(LATER + 10, "event_msg", settings)
    found = report(rollout.turn(LATER + 20, 8000, 0, "gpt-5.5").lines)
    assert found["cost"]["paid"] == pytest.approx(3.5 * standard("gpt-5.5", output_tokens=30))
    assert report(Rollout(model_provider="ollama").turn(LATER, 8000, 0, "gpt-5.5").lines)["cost"]["paid"] is None


@pytest.mark.parametrize(
    ("place", "fields", "factor"),
    [
        ("usage", {"speed": "fast"}, 2),
        ("usage", {"inference_geo": "us"}, 1.1),
        ("model_parameters", {"speed": "fast"}, 2),
        ("model_parameters", {"service_tier": "standard_only"}, 1),
        ("response", {"service_tier": "priority"}, None),
        ("payload", {"custom_llm_provider": "hosted_vllm"}, None),
        ("payload", {"custom_llm_provider": "litellm_proxy"}, 1),
    ],
)
def test_litellm_is_priced_on_its_terms(report, place, fields, factor):
    [payload] = litellm(send(loop("anthropic")[:1]))
    plain = report([payload])["cost"]["paid"]
    places = payload | {"payload": payload, "usage": payload["response"]["usage"]}
    places[place].update(fields)
    assert report([payload])["cost"]["paid"] == pytest.approx(factor and factor * plain, abs=1e-5)


def exchange(model, **response):
    usage = {"prompt_tokens": 8000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 0}}
    request = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    return {"request": request, "response": {"choices": [], "usage": usage, **response}}


def test_a_batchs_result_has_the_batchs_price(report):
    line = exchange("gpt-5.5", service_tier="default") | {"custom_id": "1"}
    assert report([line])["cost"]["paid"] == pytest.approx(standard("gpt-5.5") / 2)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_log_without_times_is_priced_by_its_replies_dates(report, streamed):
    lines = [exchange("gemini-3.8-flash", created=NEW_YEAR + shift) for shift in (-60, 60)]
    for line in lines if streamed else ():
        line["response"] = f"data: {json.dumps(line['response'])}\n\n"
    before, after = (report([line])["cost"]["paid"] for line in lines)
    assert after == pytest.approx(2 * before)


def test_an_early_deletion_gives_back_what_was_paid_for_that_time(report):
    cache = {"name": "cachedContents/a", "model": "gemini-3.8-flash", "usageMetadata": {"totalTokenCount": 10**6}}
    path = "/v1beta/cachedContents"
    created = {"time": NEW_YEAR - 7200, "path": path, "request": {"ttl": "36000s"}, "response": cache}
    deleted = {"time": NEW_YEAR - 3600, "method": "DELETE", "path": f"{path}/a", "request": None, "response": {}}
    assert report([created, deleted])["cost"]["paid"] == pytest.approx(0.75 + 0.5)


def test_a_copy_of_our_own_log_adds_nothing(emulator, tmp_path):
    client = watch(emulator.client(ANTHROPIC), tmp_path / "wire")
    Conversation(ANTHROPIC, client=client, plugins=[Recorder(tmp_path / "events")]).send("Hello")
    for log in (tmp_path / "wire", tmp_path / "events"):
        copy = shutil.copy(log, tmp_path / "copy")
        assert explain(log, copy)["cost"] == explain(log)["cost"]
        assert len(explain(log, copy)["requests"]) == 1
