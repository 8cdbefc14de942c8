"""The bill benchmark's scenario and arithmetic. No peer is needed."""

import threading
from itertools import pairwise

import pytest

from benchmarks.bill import pricing, report, scenario
from benchmarks.bill.contestants import PEERS, compete
from benchmarks.bill.ours import Warmprefix
from benchmarks.bill.stage import Setup, UnfairRun, play, setups
from warmprefix import Config
from warmprefix_cli.traces import SAMPLE, read_trace
from warmprefix_testing._emulator import Emulator, Exchange, GeminiCache

TRACE = read_trace(SAMPLE)


def exchange(**counts):
    return Exchange("", "POST", "", {}, b"", 0, **counts)


def changes(name):
    events = list(scenario.events(TRACE, name))
    worlds = [event.world for event in events if event.kind == "step"]
    changed = [key for old, new in pairwise(worlds) for key in new if new[key] != old[key]]
    return sorted(changed + [event.kind for event in events if event.kind != "step"])


def test_each_disturbance_comes_alone_and_then_all_together():
    alone = {name: changes(name) for name in ("tidy", *scenario.DISTURBANCES)}
    assert alone == {
        "tidy": [],
        "status": ["status"] * (len(TRACE.steps) - 1),
        "shuffle": ["tools"],
        "tools": ["tools", "tools"],
        "rules": ["rules"],
        "restart": ["restart"],
        "pauses": ["pause", "pause"],
        "fan-out": ["fan-out"],
        "compaction": ["compaction"],
    }
    assert changes("all") == changes("all-1h") == sorted(change for found in alone.values() for change in found)


def test_disturbances_leave_the_inputs_and_replies_alone():
    def work(name):
        return [(e.results, e.texts, e.reply) for e in scenario.events(TRACE, name) if e.kind == "step"]

    assert work("all") == work("tidy")
    assert len(work("all")) == len(TRACE.steps)


def test_only_tuned_peers_are_told_when_to_warm_the_cache():
    for provider in pricing.MODELS:
        assert [(s.tuned, s.warm) for s in setups("warmprefix", provider, "all")] == [(False, False), (True, False)]
        assert {s.tuned for s in setups("litellm", provider, "all") if s.warm} == {True}


def test_a_request_is_priced_by_what_was_read_written_and_neither():
    # Dollars a million: input 4, read 0.20, write 5, write for an hour 8, output 20.
    counts = {"input_tokens": 10_000, "cached_tokens": 6_000, "output_tokens": 100, "new_tokens": 1_000}
    request = exchange(**counts, written_by_ttl={300: 2_000, 3600: 1_000})
    unread = 2_000 * 5 + 1_000 * 8 + 1_000 * 4
    expected = {"output": 100 * 20, "read": 6_000 * 0.2, "new": unread / 4, "again": unread * 3 / 4}
    assert {part: cost * 1e6 for part, cost in pricing.request_bill("anthropic", request).items()} == pytest.approx(
        expected
    )
    assert pricing.uncached("anthropic", [request]) * 1e6 == pytest.approx(10_000 * 4 + 100 * 20)
    assert pricing.floor("anthropic", [request]) * 1e6 == pytest.approx(1_000 * 5 + 9_000 * 0.2 + 100 * 20)
    assert pricing.floor("anthropic", [request], hour=True) * 1e6 == pytest.approx(1_000 * 8 + 9_000 * 0.2 + 100 * 20)


@pytest.mark.parametrize(("provider", "factor"), [("anthropic", 1.25), ("openai", 1.25), ("gemini", 1)])
def test_writes_carry_the_providers_surcharge(provider, factor):
    rates = pricing.rates(provider)
    assert rates["write"] == pytest.approx(factor * rates["input"])


@pytest.mark.parametrize(("ended", "hours"), [(1800, 0.5), (None, 2)])
def test_a_gemini_cache_costs_its_creation_and_its_storage(ended, hours):
    cache = GeminiCache("", "", 1_000_000, 0, 0, 7200, "", {}, ended)
    assert pricing.cache_bill(cache) == pytest.approx(0.75 + hours * 0.50)


def test_pings_and_the_summary_are_on_our_bill(monkeypatch):
    monkeypatch.setattr(scenario, "LATENCY_SECONDS", 0.05)
    alone, piloted = compete("warmprefix", [SAMPLE], ["anthropic"], ["all"])
    for run in (alone, piloted):
        actions = [request[0] for request in run["requests"]]
        assert [actions.count(name) for name in ("step", "ask", "compact")] == [len(TRACE.steps), 8, 1]
        assert ("warm" in actions) == ("warm-up" in run["bill"]) == run["tuned"]
        assert sum(not read for action, _, read, _ in run["requests"] if action == "ask") == 1
    assert piloted["floor"] < sum(piloted["bill"].values()) < sum(alone["bill"].values())


def test_threads_that_do_not_wait_for_each_other_each_pay_for_the_write():
    emulator = Emulator()
    ours = Warmprefix(emulator)
    ours.start("anthropic", "claude-opus-5-5", next(scenario.events(TRACE, "tidy")).world, hour=False, tuned=False)
    ours.config = Config(prompt_cache={"coalesce_seconds": 0})
    ours.restart()
    all_arrived = threading.Barrier(len(scenario.QUESTIONS), timeout=30)
    emulator.respond = lambda _: str(all_arrived.wait())
    emulator.latency = 0.001
    ours.fan_out(scenario.QUESTIONS)
    ours.stop()
    assert [(e.cached_tokens, e.written_tokens > 0) for e in emulator.exchanges] == [(0, True)] * 8


def test_a_contestant_that_withholds_the_status_is_not_billed():
    emulator = Emulator()
    client = emulator.client("anthropic")

    def player(action, **_):
        if action == "step":
            client.messages.create(model="claude-opus-5-5", max_tokens=9, messages=[{"role": "user", "content": "Go."}])

    with pytest.raises(UnfairRun, match="does not tell the model"):
        play(player, emulator, TRACE, Setup("anthropic", "status"))


def test_a_contestant_that_writes_for_another_lifetime_is_not_billed():
    emulator = Emulator()
    ours = Warmprefix(emulator)

    def player(action, **arguments):
        ours(action, **arguments | ({"hour": True} if action == "start" else {}))

    with pytest.raises(UnfairRun, match="seconds, not 300"):
        play(player, emulator, TRACE, Setup("anthropic", "tidy"))


def test_a_cell_takes_the_one_configuration_that_is_cheapest_over_all_traces():
    def runs(contestant, costs, tuned=True, fleeting=False):
        setup = {"contestant": contestant, "tuned": tuned, "warm": False, "fleeting": fleeting}
        return [setup | {"trace": trace, "bill": {"new": cost}} for trace, cost in enumerate(costs)]

    defaults = [run for peer in PEERS for run in runs(peer, [9, 9], tuned=False)]
    tuned = runs("litellm", [1, 5]) + runs("litellm", [3, 2], fleeting=True)
    cell = report.Cell(defaults + tuned + runs("warmprefix", [2, 2], tuned=False))
    assert (cell.cost(PEERS), cell.cost(PEERS, tuned=False), cell.cost(report.OURS)) == (5, 18, 4)


def test_the_fan_outs_share_of_a_saving():
    def run(contestant, dollars, written):
        setup = {"contestant": contestant, "provider": "anthropic", "tuned": False, "warm": False, "fleeting": False}
        requests = [("step", 9_000_000, 0, written), ("ask", 1_000_000, 1_000_000 - written, written)]
        return setup | {"bill": {"new": dollars}, "requests": requests}

    cell = report.Cell([run("litellm", 30, 1_000_000), run("warmprefix", 20, 0)])
    assert cell.fan_out_share(tuned=False) == pytest.approx((5 - 0.2) / 10)
