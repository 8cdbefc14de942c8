"""The live report's figures, beside those of `explain` on the same log."""

import io
import json
import pickle
import random
import re

import pytest
from rich.console import Console

from explain.loops import explain
from explain.traffic import ALL_APIS, CLAUDE, MARK, RULES, lines, request
from live.chats import chat, fed, record, step
from warmprefix import Usage
from warmprefix_cli.explaining.limits import Limits
from warmprefix_cli.live import LiveReport, window
from warmprefix_optimize import Estimate
from warmprefix_prices import Prices

EXPORTS = ["export ANTHROPIC_BASE_URL=http://127.0.0.1:1/anthropic"]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(window, "_KEPT", 20)
    monkeypatch.setattr(window, "_FORGOTTEN_AT_ONCE", 10)


def as_json(report):
    return json.loads(report.json())


def explained(log):
    report = explain(log)
    for each in report["requests"]:
        each.update(file="", line=0)
    return report


def printed(report):
    console = Console(file=io.StringIO(), width=120, markup=False, highlight=False)
    report.print(console)
    return console.file.getvalue()


def metrics(report):
    return {metric.name.removeprefix("warmprefix_"): metric.values for metric in report.metrics()}


def one_shot(name, mark=(MARK,)):
    return request("anthropic", [RULES, *mark], [lines(name, 60), *mark])


def troubled(api, name=""):
    """A break, an expiry, and a conversation without markers."""
    clock = f"It is noon for {name}.\n{RULES}"
    first = [*chat(f"Ann{name}", 3, api=api), step(f"Ann{name}", 3, clock, api), 4000]
    return [
        *first,
        step(f"Ann{name}", 4, clock, api),
        *chat(f"Bob{name}", 3, system=clock[::-1], api=api, marked=False),
    ]


@pytest.mark.parametrize("bodies", [False, True])
@pytest.mark.parametrize("api", ALL_APIS)
def test_a_short_run_has_explains_report(emulator, log, api, bodies):
    report = as_json(fed(record(emulator, log, [*troubled(api), *map(one_shot, "abcde")], bodies)))
    assert {"system_changed", "write_unread"} <= {cause["cause"] for cause in report["causes"]}
    assert report == explained(log)


def test_stored_caches_are_in_it(emulator, log):
    cache = {"model": "models/gemini-2.5-flash", "systemInstruction": {"parts": [{"text": RULES}]}, "ttl": "600s"}
    live = fed(record(emulator, log, [("/v1beta/cachedContents", cache)]))
    assert as_json(live) == explained(log)
    assert metrics(live)["storage_dollars"][""] == explained(log)["cost"]["storage"] > 0


def test_a_later_request_corrects_what_was_shown(emulator, log):
    # They look like one program with a changing system text, until each goes on.
    opening = [step(name, 0, f"{RULES}You serve {name}.") for name in ("Ann", "Bob")]
    going_on = [step(name, 1, f"{RULES}You serve {name}.") for name in ("Ann", "Bob")]
    records = record(emulator, log, [*opening, *going_on])
    live = fed(records[:2])
    assert "System text changed" in live.page(EXPORTS).html
    assert metrics(live)["lost_requests"] == {"system_changed": 1}

    for each in records[2:]:
        live.add(each)
    assert "ystem text changed" not in live.page(EXPORTS).html
    assert as_json(live) == explained(log)


def test_totals_stay_true_when_requests_are_forgotten(emulator, log, small_window):
    requests = []
    for number in range(8):
        # One conversation comes back only after its last request was forgotten.
        requests += [step("Slow", number // 3)] * (number % 3 == 0)
        requests += [*troubled("anthropic", number), *(one_shot(f"{number} {n}") for n in range(4))]
    live = fed(record(emulator, log, requests))
    report, whole = as_json(live), explained(log)

    forgotten = report.pop("forgotten_requests")
    assert forgotten == 70
    whole["requests"] = whole["requests"][forgotten:]
    whole["breaks"] = [each for each in whole["breaks"] if each["request"] >= forgotten]
    assert len(whole["causes"]) >= 4
    assert report == whole

    drawn = re.findall(r'title="(\d+) requests?, ', live.page(EXPORTS).html)
    assert sum(map(int, drawn)) == metrics(live)["requests"][""] == forgotten + len(whole["requests"])
    assert "The costliest misses of the last 29 requests" in printed(live)


def test_the_latest_miss_outlasts_the_window(emulator, log, small_window):
    requests = [step("Ann", 0), step("Ann", 1), *(step("Ann", n, f"Noon.\n{RULES}") for n in range(2, 45))]
    live = fed(record(emulator, log, requests))
    assert as_json(live)["breaks"] == []
    assert "System text changed" in live.page(EXPORTS).html
    assert "1. system text changed: 1 request" in printed(live)


def test_it_stops_growing(emulator, log, small_window, monkeypatch):
    monkeypatch.setattr(window, "_LIMITS", Limits(200_000, 100_000, starts=300, stored_caches=5, stored_contents=2))
    requests = [*troubled("anthropic"), step("Cy", 0, f"{RULES}Cy"), *chat("Di", 2, system=f"{RULES}Di")]
    records = record(emulator, log, requests, bodies=True)
    live = fed([])
    sizes = []
    for number in range(1, 401):
        for original in records:
            call = original.model_copy(deep=True)
            call.time += 5000 * number
            call.model = f"{CLAUDE if number % 2 else 'own'}-{20_250_000 + number}"
            call.pieces = [piece._replace(hash=piece.hash + number, gist=piece.gist + number) for piece in call.pieces]
            live.add(call)
        live.add_unseen(f"failed with {number}", may_be_billed=False)
        if number % 200 == 0:
            sizes.append(len(pickle.dumps(live)))
    assert sizes[1] - sizes[0] < len(records) * 200  # Less than a byte for each request.
    assert as_json(live)["left_out"] == 400


def test_nothing_is_blamed_on_a_request_that_began_later(emulator, log):
    """The first writer of a fan-out has the longest reply."""
    first, *others = record(emulator, log, [request("anthropic", [RULES, MARK], f"Task {n}.") for n in range(5)])
    report = as_json(fed([*reversed(others), first]))
    assert [each["verdict"] for each in report["requests"]] == ["hit"] * 4 + ["cold"]
    assert (report["causes"], report["conversations"]) == ([], 5)
    assert report["lifetimes"] == []  # No pause was seen, and so none below zero.


def test_a_write_that_was_read_before_its_reply_ended_is_not_in_vain(emulator, log):
    jobs = [lines(job, 400).replace("ahead", job) for job in "abcd"]
    requests = [request("anthropic", [job, MARK], f"Task {job[0]}{n}.") for job in jobs for n in (0, 1)]
    records = record(emulator, log, requests)
    records[::2], records[1::2] = records[1::2], records[::2]
    assert as_json(fed(records))["causes"] == explain(log)["causes"] == []


@pytest.mark.parametrize("fault", ["no_marker", "provider_miss"])
def test_a_request_that_ends_late_is_still_judged_by_earlier_ones(emulator, log, fault):
    mark = [] if fault == "no_marker" else [MARK]
    with emulator.simultaneous():
        first, *others = record(emulator, log, [request("anthropic", [RULES, *mark], f"Task {n}.") for n in range(9)])
    random.Random(1).shuffle(others)
    [cause], [expected] = as_json(fed([first, *others]))["causes"], explain(log)["causes"]
    assert (cause["cause"], cause["requests"]) == (fault, 8)
    assert cause["lost_cost"] == pytest.approx(expected["lost_cost"])


def test_the_terminal_report_names_no_file_and_no_flag_that_the_run_had(emulator, log):
    requests = troubled("anthropic")
    shown = printed(fed(record(emulator, log, requests)))
    assert "Request 3, at system[0]" in shown
    assert "--optimize" in shown
    assert "Add --bodies" in shown

    pinned = fed(record(emulator, log.with_name("bodies"), requests, bodies=True), optimized=True, pinned=True)
    assert not re.search("--optimize|--pin-system|--bodies", printed(pinned))
    assert "--optimize" not in pinned.page(EXPORTS).html


def test_requests_without_a_record(emulator, log):
    live = fed([])
    assert (live.empty, live.unseen_line()) == (True, None)
    for _ in range(3):
        live.add_unseen("failed with 401", may_be_billed=False)
    assert (live.empty, live.unseen_line()) == (True, "Not in this report: 3 requests that failed with 401.")

    live.add(*record(emulator, log, [step("Ann", 0)]))
    paid = as_json(live)["cost"]["paid"]
    live.add_unseen("could not be read", may_be_billed=True)
    cost = as_json(live)["cost"]
    assert (cost["paid"], cost["paid_at_least"]) == (None, paid)
    assert printed(live).count("3 requests that failed with 401; 1 request that could not be read.") == 1
    assert f"≥\N{NO-BREAK SPACE}${paid:.4f}" in live.page(EXPORTS).html


@pytest.mark.parametrize("lack", ["usage", "cache figures", "price"])
def test_what_is_unknown_is_not_shown_as_zero(emulator, log, lack):
    records = record(emulator, log, [*chat("Ann", 2), step("Ann", 2, f"Noon.\n{RULES}")])
    for call in records:
        if lack == "usage":
            call.usage = Usage(input_observed=False, output_observed=False)
        elif lack == "cache figures":
            call.reports_cache = False
        else:
            call.model = "own"
    live = fed(records)
    shown = re.sub("<.*?>", "", live.page(EXPORTS).html)
    assert "Paidunknown" in shown
    assert "unknown paid" in shown
    assert metrics(live)["unpriced_requests"] == {"": 3}


def usage(read=0, written=0):
    return Usage(input_tokens=100_000, output_tokens=9, cached_input_tokens=read, cache_creation_input_tokens=written)


@pytest.mark.parametrize(
    ("flags", "model", "optimized", "line", "figure", "gauge"),
    [
        ((), CLAUDE, usage(100_000), "--optimize would have saved about $0.2700", "would save~$0.2700", 0.27),
        ((True,), CLAUDE, usage(100_000), "\n--optimize saved about $0.2700", "--optimize saved~$0.2700", 0.27),
        ((True, True), CLAUDE, usage(0, 100_000), "--pin-system cost about $0.0750 more", "extra~$0.0750", -0.075),
        ((True,), "own", usage(), "--optimize saved an unknown amount", "savedunknown", None),
    ],
)
def test_the_saving(emulator, log, flags, model, optimized, line, figure, gauge):
    live = fed(record(emulator, log, [step("Ann", 0)]), *flags)
    assert figure not in re.sub("<.*?>", "", live.page(EXPORTS).html)
    live.add_estimate(Estimate("anthropic", model, 1.79e9, usage(), optimized))
    assert line in printed(live)
    assert figure in re.sub("<.*?>", "", live.page(EXPORTS).html)
    name = "optimize_saved_dollars" if flags else "optimize_would_save_dollars"
    assert metrics(live).get(name, {}).get("") == pytest.approx(gauge)


def test_counters_never_fall_and_end_at_the_emulators_counts(emulator, log, small_window):
    live = fed([])
    before = {}
    for each in record(emulator, log, [each for name in "abcde" for each in troubled("anthropic", name)]):
        live.add(each)
        now = {metric.name: metric.values[""] for metric in live.metrics() if metric.kind == "counter"}
        assert all(now[name] >= value for name, value in before.items())
        before = now

    counts = {"input": "input", "cache_read": "cached", "cache_written": "written", "output": "output"}
    for ours, theirs in counts.items():
        assert now[f"warmprefix_{ours}_tokens"] == sum(getattr(e, f"{theirs}_tokens") for e in emulator.exchanges)
    whole = explain(log)
    assert now["warmprefix_paid_dollars"] == pytest.approx(whole["cost"]["paid"])
    assert now["warmprefix_without_caching_dollars"] == pytest.approx(whole["cost"]["without_caching"])
    assert metrics(live)["lost_dollars"] == {cause["cause"]: cause["lost_cost"] for cause in whole["causes"]}


def test_a_model_is_priced_as_the_one_that_the_configuration_says_it_is_like(serve, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"models: {{claude-house: {{like: {CLAUDE}}}}}")
    served = serve(f"--config={config}")
    paid = []
    for model in (CLAUDE, "claude-house"):
        path, body = step(model[-1], 0, marked=False)
        assert served.send((path, body | {"model": model})) == [200]
        paid.append(served.get("/report.json").json()["requests"][-1]["paid"])
    assert paid[0] == paid[1] > 0
    assert "unknown" not in served.get("/").text


def test_a_request_that_got_no_reply_does_not_hide_the_others_figures(emulator, log):
    *answered, cancelled = record(emulator, log, chat("Ann", 4))
    cancelled.usage = Usage(incomplete_requests=1)
    page = fed([*answered, cancelled]).page(EXPORTS).html
    shown = dict(re.findall(r'<div>([\w ]+)<b class="\w*">([^<]*)', page))
    assert re.fullmatch(r"~\$0\.0\d+", shown["Saved by caching"])
    assert shown["Lost to misses"] == "~$0.0000"
    assert "leaving out 1 not reported" in page


def test_advice_fits_the_proxy(emulator, log):
    live = LiveReport(Prices({"claude-opus-55": {"input": 1, "read": 1, "output": 1}}), optimized=False, pinned=False)
    for each in record(emulator, log, chat("Ann", 3, marked=False)):
        live.add(each)
    for words in (live.page(EXPORTS).html, " ".join(printed(live).split())):
        assert "no request used the rates for claude-opus-55" in words
        assert "warmprefix run" not in words
