"""Failures, pings and declared breaks in a conversation's own log."""

import pytest

from explain.loops import explain, run, verdicts, write_lines
from support import GEMINI, RULES
from warmprefix import Config, Conversation, Layer
from warmprefix_record import Recorder

HISTORY = [["system", 0, 1, 20_000], ["messages", 0, 2, 100], ["messages", 1, 3, 20_000]]


def line(at, type, **fields):
    stamp = {"warmprefix_log": 1, "conversation": "c", "model": "anthropic:claude-opus-5-5", "time": 1.79e9 + at}
    return stamp | {"type": type, **fields}


def request(at, verdict, read, written, kind="send", shared=3, new=(), reason=None):
    prefix = {"kind": kind, "stable_prefix_key": "k", "shared_segments": shared, "new_segments": new}
    lines = [line(at, "model.request", lifetime_seconds=300, layers=[], **prefix)]
    if reason:
        location = {"section": new[0][0], "index": new[0][1]}
        lines.append(line(at, "ctx.prefix.break", declared=True, reason=reason, location=location))
    usage = {"input_tokens": read + written, "cached_input_tokens": read, "cache_creation_input_tokens": written}
    return [*lines, line(at, "token_usage", usage=usage | {"output_tokens": 10}, verdict=verdict)]


OPENING = request(0, "cold", 0, 10_000, shared=0, new=HISTORY)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def test_a_failed_request_keeps_its_number_and_breaks_nothing(log):
    prefix = {"kind": "send", "stable_prefix_key": "k", "shared_segments": 0, "new_segments": [["system", 0, 9, 9]]}
    broke = {"break_reason": "unknown", "break_location": {"section": "system", "index": 0}}
    error = line(5, "model.error", error="OverloadedError", status=529, **prefix, **broke)
    report = explain(write_lines(log, [*OPENING, error, *request(9, "hit", 10_000, 0)]))
    assert verdicts(report) == ["cold", "failed", "hit"]
    assert (report["breaks"], report["conversations"], report["skipped"]) == ([], 1, [])


def unfinished(order, usage, verdict="hit", **failure):
    opening, _ = request(5, "hit", 0, 0)
    prefix = {"kind": "send", "stable_prefix_key": "k", "shared_segments": 3, "new_segments": []}
    events = {
        "request": opening,
        "error": line(5, "model.error", error="Abandoned", **prefix | failure),
        "usage": line(
            5, "token_usage", usage=usage | {"incomplete_requests": 1}, verdict=verdict if usage else "unreported"
        ),
    }
    return [events[name] for name in order.split()]


@pytest.mark.parametrize("order", ["request usage", "error usage", "usage"])
@pytest.mark.parametrize("usage", [{}, {"input_tokens": 10_000, "cached_input_tokens": 10_000}])
def test_an_unfinished_request_counts_once_and_its_cost_is_unknown(log, order, usage):
    later = request(9, "provider_miss", 0, 10_000)
    known = explain(write_lines(log, [*OPENING, *later]))["cost"]["paid"]
    report = explain(write_lines(log, [*OPENING, *unfinished(order, usage), *later]))

    _, cut, miss = report["requests"]
    assert (cut["input_tokens"], cut["output_tokens"]) == (usage.get("input_tokens", 0), 0)
    assert (cut["input_unknown"], cut["output_unknown"]) == (not usage, True)
    assert (miss["input_unknown"], miss["output_unknown"]) == (False, False)
    assert (report["conversations"], miss["lost_tokens"]) == (1, 10_000)
    assert report["cost"]["paid"] is None
    assert report["cost"]["paid_at_least"] == pytest.approx(known + (cut["paid"] or 0))
    shown = run("explain", log).stdout
    assert "The whole cost is unknown" in shown
    assert ("of at least 20,000 input tokens" in shown) == (not usage)


def test_an_abandoned_request_is_charged_with_its_own_break(log):
    events = unfinished(
        "error usage",
        {"input_tokens": 10_000, "cache_creation_input_tokens": 10_000},
        "prefix_changed",
        shared_segments=0,
        new_segments=[["system", 0, 9, 20_000], *HISTORY[1:]],
        break_reason="rebuild",
        break_location={"section": "system", "index": 0},
    )
    [broke] = explain(write_lines(log, [*OPENING, *events]))["breaks"]
    assert (broke["request"], broke["section"], broke["reason"], broke["lost_tokens"]) == (
        1,
        "system",
        "rebuild",
        10_000,
    )


def test_an_unknown_usage_after_a_whole_report_is_no_second_request(log):
    report = explain(write_lines(log, [*OPENING, *request(5, "hit", 10_000, 0), *unfinished("usage", {})]))
    assert verdicts(report) == ["cold", "hit"]
    assert report["cost"]["paid"] > 0


def test_a_prewarm_that_only_makes_a_stored_cache_leaves_the_cost_known(emulator, log):
    layers = [Layer(id="rules", render=RULES * 3)]
    config = Config(prompt_cache={"gemini_strategy": "explicit"})
    chat = Conversation(GEMINI, client=emulator.client(GEMINI), layers=layers, config=config, plugins=[Recorder(log)])
    assert not chat.prewarm().input_observed
    chat.send("Hello")
    assert explain(log)["cost"]["paid"] > 0


def test_a_retry_within_one_tick_is_a_request_of_its_own(log):
    report = explain(write_lines(log, [*OPENING, *unfinished("error", {}), *request(5, "hit", 10_000, 0)]))
    assert verdicts(report) == ["cold", "failed", "hit"]
    assert report["cost"]["paid"] > 0


@pytest.mark.parametrize(
    ("attributes", "is_known"),
    [
        ({}, False),
        ({"error.type": "ReadError"}, False),
        ({"error.type": "X", "http.response.status_code": "429"}, True),
    ],
)
def test_a_span_without_usage_makes_the_cost_unknown_unless_it_was_refused(log, attributes, is_known):
    attributes = attributes | {"gen_ai.operation.name": "chat", "warmprefix.request.kind": "send"}
    span = {"attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]}
    report = explain(write_lines(log, [*OPENING, {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}]))
    assert (report["cost"]["paid"] is not None, report["left_out"]) == (is_known, 1)


def test_a_ping_renews_the_entry_and_is_no_saving(log):
    plain = explain(write_lines(log, [*OPENING, *request(200, "hit", 10_000, 0)]))
    ping = request(270, "hit", 10_000, 0, kind="ping")
    pinged = explain(write_lines(log, [*OPENING, *ping, *request(500, "hit", 10_000, 0)]))
    assert pinged["lifetimes"][0]["longest_pause_seconds"] == 270
    assert pinged["cost"]["saving"] == pytest.approx(plain["cost"]["saving"] - pinged["requests"][1]["paid"])


def test_tidying_after_an_expiry_passes_the_gate(log):
    tidied = request(4000, "expired", 0, 10_000, shared=0, new=[["system", 0, 7, 20_000]], reason="expired")
    report = explain(write_lines(log, [*OPENING, *tidied]))
    (found,) = report["breaks"]
    assert (found["cause"], found["reason"], found["lost_tokens"]) == ("expired", "expired", 10_000)
    assert verdicts(report) == ["cold", "expired"]
    assert run("explain", log, "--fail-on-break").exit_code == 0


def test_clearing_loses_only_what_was_kept(log):
    new = [["messages", 1, 4, 400], ["messages", 2, 5, 4000]]
    cleared = request(9, "prefix_changed", 5000, 1125, shared=2, new=new, reason="clear")
    (found,) = explain(write_lines(log, [*OPENING, *cleared]))["breaks"]
    assert (found["cause"], found["reason"], found["lost_tokens"]) == ("history_rewritten", "clear", 125)
    assert run("explain", log, "--fail-on-break").exit_code == 1
