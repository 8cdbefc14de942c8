"""Prices, losses, and the choice of a lifetime."""

import json

import pytest

from explain.loops import MARKER, explain, loop, run, write_lines, write_log
from warmprefix_testing import Emulator

RATES = {"input": 4, "output": 20, "read": 0.4, "write": 5, "write_long": 8}


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.json"
    path.write_text("\ufeff" + json.dumps({"claude-opus-5-5": RATES, "private": RATES}), encoding="utf-8")
    return path


def test_the_cost_of_a_break_is_what_mending_it_saves(tmp_path, prices):
    healthy, broken = loop("anthropic"), loop("anthropic")
    for prompt in broken[3:]:
        prompt.tools.reverse()
    broken[1].messages.append(("user", "A reminder.", []))
    good, bad = (explain(write_log(tmp_path / n, p), "--prices", prices) for n, p in (("a", healthy), ("b", broken)))

    assert [cause["cause"] for cause in bad["causes"]] == ["tools_reordered", "tail_dropped"]
    lost = sum(cause["lost_cost"] for cause in bad["causes"])
    assert lost == pytest.approx(bad["cost"]["paid"] - good["cost"]["paid"], rel=0.02)
    assert good["cost"]["saving"] == pytest.approx(good["cost"]["without_caching"] - good["cost"]["paid"])


def test_an_unknown_model_has_an_unknown_cost(tmp_path, prices):
    bodies = [prompt.body() | {"model": "private"} for prompt in loop("anthropic", steps=2)]
    bodies[1]["system"][0]["text"] += "!"
    log = write_lines(tmp_path / "log", [*bodies, {"model": "gpt-4o", "input": "Hi"}])
    report = explain(log)
    assert report["cost"]["paid"] is report["cost"]["saving"] is report["breaks"][0]["lost_cost"] is None
    assert report["cost"]["unpriced_requests"] == 2
    assert "No price is known for private" in run("explain", log).stdout
    assert explain(log, "--prices", prices)["breaks"][0]["lost_cost"] > 0


@pytest.mark.parametrize("content", ["{", "[]", '{"m": {"input": 1}}', json.dumps({"m": RATES | {"read": -1}})])
def test_bad_prices_are_refused(tmp_path, prices, content):
    prices.write_text(content)
    result = run("explain", write_log(tmp_path / "log", loop("gemini"), "bodies"), "--prices", prices)
    assert (result.exit_code, "dollars per million tokens" in result.stderr) == (2, True)


def test_a_gemini_cache_is_billed_until_it_is_deleted(tmp_path, prices):
    prices.write_text(json.dumps({"g": RATES | {"storage": 2}}))
    cache = {"name": "cachedContents/a", "model": "models/g", "usageMetadata": {"totalTokenCount": 10**6}}
    steps = [(0, "POST", "", {"ttl": "600s"}), (300, "PATCH", "/a", {"ttl": "7200s"}), (1800, "DELETE", "/a", None)]
    log = write_lines(
        tmp_path / "log",
        [
            {
                "time": 1e9 + at,
                "method": method,
                "path": f"/v1beta/cachedContents{name}",
                "request": body,
                "response": cache if body else {},
            }
            for at, method, name, body in steps
        ],
    )
    assert explain(log, "--prices", prices)["cost"]["paid"] == pytest.approx(4 + 2 / 2)
    assert explain(log)["cost"]["paid"] is None


@pytest.mark.parametrize(("pause", "cheapest"), [(20, "5m"), (420, "1h"), (5000, "5m")])
def test_the_cheapest_lifetime_is_what_a_run_with_it_costs(tmp_path, monkeypatch, pause, cheapest):
    reports = {}
    for lifetime in ("5m", "1h"):
        monkeypatch.setitem(MARKER, "cache_control", {"type": "ephemeral", "ttl": lifetime})
        prompts = loop("anthropic")
        prompts[2].pause = prompts[5].pause = pause
        reports[lifetime] = explain(write_log(tmp_path / lifetime, prompts, emulator=Emulator()))

    bills = {lifetime: report["cost"]["paid"] for lifetime, report in reports.items()}
    for used, report in reports.items():
        (advice,) = report["lifetimes"]
        assert (advice["used"], advice["cheapest"]) == (used, cheapest)
        assert {option["lifetime"]: option["cost"] for option in advice["options"]} == pytest.approx(bills)
        assert advice["saving"] == pytest.approx(bills[used] - bills[cheapest])
    assert f"{cheapest} would have saved $" in run("explain", tmp_path / ("1h" if cheapest == "5m" else "5m")).stdout


def test_no_lifetime_is_advised_without_times(tmp_path):
    assert explain(write_log(tmp_path / "log", loop("anthropic"), "bodies"))["lifetimes"] == []


@pytest.mark.parametrize("command", ["explain", "replay"])
def test_own_rates_are_used_or_the_user_is_told(tmp_path, prices, command):
    inputs = [write_log(tmp_path / "log", loop("anthropic"))] if command == "explain" else []
    prices.write_text(json.dumps({"anthropic:claude-opus-5-5": dict.fromkeys(RATES, 0), "spare": RATES}))
    result = run(command, *inputs, "--json", "--prices", prices)
    assert ('"paid": 0.0,' in result.stdout, result.stderr) == (True, "")

    prices.write_text(json.dumps({"claude-opus-5.5": RATES}))
    result = run(command, *inputs, "--json", "--prices", prices)
    assert "no request used the rates for claude-opus-5.5" in result.stderr


def test_a_negative_count_is_unknown(tmp_path):
    pair = {"request": {"model": "gpt-4o", "input": "Hi"}, "response": {"usage": {"input_tokens": -1}}}
    (tmp_path / "log").write_text(json.dumps(pair))
    (request,) = explain(tmp_path / "log")["requests"]
    assert request["estimated"]
