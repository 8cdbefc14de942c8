"""Events are joined by their request's id, since many requests may begin in one tick of the clock."""

import asyncio
from itertools import groupby

import pytest

from drives import every_drive
from explain.loops import explain, verdicts
from otel.test_spans import Traces
from support import ANTHROPIC, GEMINI, MODELS, start
from warmprefix_prices import Meter, cost
from warmprefix_record import Recorder


@pytest.fixture(autouse=True)
def frozen_clock(emulator, monkeypatch):
    now = emulator.now()
    monkeypatch.setattr("time.time", lambda: now)


def by_request(events):
    return [[event.type for event in group] for _, group in groupby(events, lambda event: event.request)]


@every_drive
@pytest.mark.parametrize("model", MODELS)
def test_each_requests_events_share_an_id_of_their_own(emulator, model, drive):
    chat = start(emulator, model)
    drive(chat, "one")
    chat.note("A note.")
    drive(chat, "two")
    chat.ask("three")
    chat.prewarm()
    fork = chat.fork()
    drive(fork, "four")
    events = [*chat.events, *fork.events]
    assert [(types[0], types[-1]) for types in by_request(events)] == [("model.request", "token_usage")] * 5
    assert len({event.request for event in events} - {""}) == 5


@every_drive
def test_a_retry_keeps_the_id_and_a_new_try_does_not(emulator, drive):
    chat = start(emulator, ANTHROPIC, mode="task")
    emulator.fail(500, "Broken.")
    with pytest.raises(Exception, match="Broken"):
        drive(chat, "one")
    emulator.refuse("ttl")
    drive(chat, "one")
    assert by_request(chat.events) == [["model.error"], ["cache.fallback", "model.request", "token_usage"]]


def test_a_stored_cache_belongs_to_the_request_that_made_it(emulator):
    chat = start(emulator, GEMINI, cache={"gemini_strategy": "explicit"})
    chat.send("one")
    assert by_request(chat.events) == [["cache.storage", "model.request", "token_usage"]]


def test_the_meter_the_spans_and_the_log_keep_simultaneous_requests_apart(emulator, tmp_path):
    async def ask_at_once():
        return await asyncio.gather(*(chat.aask("why? " * size) for size in range(1, 6)))

    meter, traces = Meter(), Traces()
    with start(emulator, ANTHROPIC, mode="task", plugins=[meter, traces.plugin, Recorder(tmp_path / "log")]) as chat:
        emulator.fail(400, "cache_control.ttl: Extra inputs are not permitted")
        replies = [chat.send("one"), *asyncio.run(ask_at_once())]
    assert meter.paid == pytest.approx(sum(cost(reply.usage, ANTHROPIC) for reply in replies))
    sizes = [span.attributes["gen_ai.usage.input_tokens"] for span in traces.spans]
    assert sorted(sizes) == sorted(reply.usage.input_tokens for reply in replies)
    assert ["warmprefix.fallbacks" in span.attributes for span in traces.spans] == [True] + [False] * 5
    report = explain(tmp_path / "log")
    assert verdicts(report) == ["cold"] + ["hit"] * 5
    assert report["cost"]["paid"] == pytest.approx(meter.paid, abs=1e-5)
