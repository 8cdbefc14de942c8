"""The long-run benchmark's script and bill. No peer is needed."""

import re

import pytest

from benchmarks.bill import pricing
from benchmarks.bill.stage import UnfairRun
from benchmarks.long_run import measures
from benchmarks.long_run.command import markdown
from benchmarks.long_run.script import make_script, with_fetches, with_large_results
from benchmarks.long_run.stage import Setup, compete, play
from warmprefix_cli.traces import SAMPLE, read_trace
from warmprefix_testing import Emulator

TRACE = read_trace(SAMPLE)
SCRIPT = make_script([TRACE], steps=2 * len(TRACE.steps), summary_tokens=200)


def test_a_run_that_would_overflow_finishes_and_pays_for_its_summaries():
    (endless,) = compete("warmprefix", SCRIPT, 1, [Setup("anthropic", "endless")])
    first, last = endless["prompts"][0], endless["prompts"][-1]
    window = (first + last) // 2
    (piloted,) = compete("warmprefix", SCRIPT, window, [Setup("anthropic", "autopilot")])

    assert len(piloted["prompts"]) == len(SCRIPT.steps)
    assert max(piloted["prompts"]) <= window
    assert piloted["refused"] > 0 == endless["summaries"]
    assert piloted["bill"]["output"] == endless["bill"]["output"]
    assert piloted["bill"]["summaries"] > piloted["summaries"] * 200 * pricing.rates("anthropic")["output"] > 0
    assert "| warmprefix, endless | none |" in markdown([endless, piloted])


def test_summaries_are_equally_long_and_never_alike():
    summaries = [SCRIPT.summary(step) for step in (9, 10, 100)]
    assert len(set(summaries)) == 3
    assert {len(summary) for summary in summaries} == {800 + len("<summary></summary>")}


def test_a_contestant_that_skips_a_step_is_not_billed():
    with pytest.raises(UnfairRun, match="step 1 made 0 model calls"):
        play(lambda action, **_: None, Emulator(), SCRIPT, Setup("anthropic", "summarise", 1000))


def test_a_fetch_is_one_more_step_and_a_large_result_is_cut():
    script = with_large_results(with_fetches(SCRIPT, every=8), every=len(SCRIPT.steps) // 2)
    (run,) = compete("warmprefix", script, 128_000, [Setup("anthropic", "recall", 30_000)])
    assert len(run["prompts"]) == len(SCRIPT.steps) + len(SCRIPT.steps) // 8
    assert 7500 < max(run["prompts"]) <= 30_000


def test_the_measures_run():
    assert re.match(r"(\d+) of the \1 that had left", measures.facts_recalled(SCRIPT, evictions=2))
    assert "at effort low" in measures.effort_change(SCRIPT)
    assert "tokens, or" in measures.deferred_tools(SCRIPT, count=3)
    assert "B a step" in measures.memory(SCRIPT, steps=10)
