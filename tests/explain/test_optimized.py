"""What `optimize` does on purpose is not blamed, and a run is not advised to do what it did."""

import httpx2
import pytest

from explain.traffic import MARK, MARKED_APIS, RULES, lines, request
from warmprefix_cli.explain_command import print_explanation
from warmprefix_cli.explaining.causes import CAUSES
from warmprefix_optimize import optimize
from warmprefix_prices import Prices
from warmprefix_record import watch

each_api = pytest.mark.parametrize("api", MARKED_APIS)


@pytest.fixture
def printed(emulator, tmp_path, capsys):
    def printed(requests):
        client = httpx2.Client(transport=emulator.transport, base_url="http://127.0.0.1")
        watch(optimize(client), tmp_path / "log")
        for path, body in requests:
            emulator.advance(1)
            client.post(path, json=body).raise_for_status()
        print_explanation(tmp_path / "log", Prices(), optimized=True, pinned=False)
        return " ".join(capsys.readouterr().err.split())

    return printed


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_no_fix_advises_a_flag_that_the_run_had(cause):
    assert "--optimize" not in cause.fix(optimized=True, pinned=False)
    assert "--" not in cause.fix(optimized=True, pinned=True)


@each_api
def test_a_long_new_prompt_behind_an_early_marker_is_cold(traffic, api):
    fields = {"prompt_cache_options": {"mode": "explicit"}} if api.startswith("openai") else {}
    report = traffic.report(request(api, ["Be brief.", MARK], lines(f"Page {n}", 300), **fields) for n in range(3))
    assert ([each["verdict"] for each in report["requests"]], report["causes"]) == (["cold"] * 3, [])


@each_api
def test_trial_writes_are_the_price_of_learning(printed, api):
    report = printed(request(api, "Be brief.", lines(f"Page {n}", 300)) for n in range(12))
    assert "price of learning" in report
    assert "too short" not in report
    assert "--optimize" not in report


@each_api
def test_a_history_that_cannot_be_read_is_not_blamed_for_having_no_marker(printed, api):
    turns = [turn for step in range(12) for turn in (lines(f"Question {step}", 20), "OK.")]
    report = printed(request(api, f"It is 10:{n:02}.\n{RULES}", *turns[: 2 * n + 1]) for n in range(12))
    assert "system text changed" in report
    assert "--pin-system" in report
    assert "no marker" not in report
