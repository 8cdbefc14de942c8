"""Prefixes that were shared and never read, and writes that nobody read, cost what fixing them saves."""

import base64
import random

import httpx2
import pytest

from benchmarks.programs.stage import bill, fresh_emulator, post
from benchmarks.programs.traffic import SHARED, read_sequences
from explain.loops import explain, run
from explain.traffic import HOUR, MARK, MARKED_APIS, RULES, costs, lines, request, saved
from warmprefix_record import watch

each_api = pytest.mark.parametrize("api", MARKED_APIS)
PAGES = [lines(f"Page {n}", 60) for n in range(8)]


def sparing(api):
    """The fields with which nothing is written but at a marker."""
    return {"prompt_cache_options": {"mode": "explicit"}} if api.startswith("openai") else {}


@each_api
@pytest.mark.parametrize("place", ["system", "message", "within system", "within message"])
@pytest.mark.parametrize("tail", [[], [MARK]], ids=["unmarked", "marked"])
def test_a_shared_start_costs_what_marking_it_saves(traffic, api, place, tail):
    def one_shot(texts, **fields):
        if "system" in place:
            return request(api, texts, "Go.", **fields)
        return request(api, "Be brief.", texts, **fields)

    before = traffic.report(
        one_shot([RULES + page, *tail] if "within" in place else [RULES, page, *tail]) for page in PAGES
    )
    after = traffic.report(one_shot([RULES, MARK, page], **sparing(api)) for page in PAGES)

    said = sum(costs(before).values())
    if "system" in place:  # The changed lines themselves count too.
        assert saved(before, after) * 0.95 <= said <= saved(before, after) * 1.25
    else:
        assert said == pytest.approx(saved(before, after), rel=0.05)
    assert (after["causes"], after["breaks"]) == ([], [])


@each_api
def test_the_advice_names_the_flag_and_the_log_holds_no_text(traffic, api):
    report = traffic.report(request(api, "Be brief.", [RULES + page, MARK]) for page in PAGES)
    assert list(costs(report)) == ["shared_prefix_unread", "write_unread"]
    assert all("--optimize" in cause["mend"] for cause in report["causes"])
    assert "mind" not in traffic.log.read_text()


@each_api
@pytest.mark.parametrize("mark", [MARK, HOUR], ids=["short", "long"])
def test_unread_writes_cost_their_surcharge(traffic, api, mark):
    before = traffic.report(request(api, [RULES, mark], [page, mark]) for page in PAGES)
    written = sum(exchange.written_tokens for exchange in traffic.emulator.exchanges[1:]) * 8 / 7
    after = traffic.report(request(api, [RULES, mark], page, **sparing(api)) for page in PAGES)

    assert costs(before) == {"write_unread": pytest.approx(saved(before, after), rel=0.02)}
    (cause,) = before["causes"]
    assert (cause["lost_tokens"], cause["unread_tokens"]) == (0, pytest.approx(written, rel=0.02))
    assert after["causes"] == []


@each_api
def test_the_last_write_of_a_conversation_is_no_loss(traffic, api):
    requests = []
    for number, page in enumerate(PAGES):
        requests.append(request(api, [RULES, MARK], [page, MARK]))
        if number % 2:  # Half of the users leave after one answer.
            requests.append(request(api, [RULES, MARK], page, "OK.", [lines(number, 60), MARK]))
    assert traffic.report(requests)["causes"] == []


@each_api
def test_a_large_reminder_that_is_written_every_time(traffic, api):
    def steps(ending, **fields):
        history = []
        for number, page in enumerate(PAGES):
            yield request(api, [RULES, MARK], *history, [page, MARK, lines(f"State {number}", 90), *ending], **fields)
            history = [*(text[:1] for text in history), [page, MARK], ["OK."]]

    before = traffic.report(steps([MARK]))
    after = traffic.report(steps([], **sparing(api)))
    # Neither the opening request nor the last one shows a habit.
    assert costs(before) == {"write_unread": pytest.approx(saved(before, after) * 6 / 8, rel=0.05)}
    assert before["breaks"] == after["breaks"] == after["causes"] == []


@each_api
def test_prompts_that_share_nothing_lack_no_marker(traffic, api):
    assert traffic.report(request(api, "Be brief.", lines(n, 200), **sparing(api)) for n in range(5))["causes"] == []


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
@pytest.mark.parametrize("mark", [[], [MARK]], ids=["unmarked", "marked"])
def test_a_pause_costs_what_the_longer_lifetime_saves(traffic, api, mark):
    before = traffic.report((request(api, [RULES, *mark], page) for page in PAGES), pause=900)
    after = traffic.report((request(api, [RULES, HOUR], page) for page in PAGES), pause=900)
    assert costs(before)["expired"] == pytest.approx(saved(before, after), rel=0.05)


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
def test_no_read_is_lost_across_pauses_that_outlast_every_lifetime(traffic, api):
    plain = traffic.report((request(api, RULES, page) for page in PAGES), pause=5400)
    marked = traffic.report((request(api, [RULES, MARK], page) for page in PAGES), pause=5400)
    assert (costs(plain), costs(marked)) == ({}, {"write_unread": pytest.approx(saved(marked, plain))})


def test_an_entry_of_an_earlier_request_than_the_last_expires(traffic):
    documents = [lines("Contract", 200), lines("Lease", 200)]
    asked = (request("anthropic", "Be brief.", [documents[n % 2], MARK, f"Question {n}?"]) for n in range(4))
    assert [each["cause"] for each in traffic.report(asked, pause=200)["requests"]] == [
        None,
        None,
        "expired",
        "expired",
    ]


def test_requests_with_other_cache_keys_share_nothing(traffic):
    fields = [{"prompt_cache_key": f"user-{n}", **sparing("openai")} for n in range(4)]
    assert traffic.report(request("openai", RULES, PAGES[n], **fields[n]) for n in range(4))["causes"] == []


def test_a_screenshot_does_not_hide_the_text_before_it(traffic):
    def screenshot(seed):
        data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(300_000)).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    before = traffic.report(request("anthropic", RULES, [screenshot(n), "Next?"]) for n in range(4))
    after = traffic.report(request("anthropic", [RULES, MARK], [screenshot(n), "Next?"]) for n in range(4))
    assert costs(before) == {"no_marker": pytest.approx(saved(before, after), rel=0.05)}


def test_unread_writes_are_shown_as_written(traffic):
    traffic.report(request("anthropic", [RULES, MARK], [page, MARK]) for page in PAGES)
    shown = run("explain", traffic.log).stdout
    assert "written and never read: 8 requests" in shown
    assert "tokens written" in shown


def test_a_stored_cache_that_no_request_used(emulator, tmp_path):
    client = watch(emulator.client("gemini", api_version="v1beta"), tmp_path / "log")
    model = "gemini-2.5-flash"
    used, _ = (client.caches.create(model=model, config={"system_instruction": RULES}) for _ in range(2))
    client.models.generate_content(model=model, contents="Hi", config={"cached_content": used.name})
    report = explain(tmp_path / "log")
    assert report["unread_caches"] == {"count": 1, "cost": pytest.approx(report["cost"]["storage"] / 2)}
    assert "No request in this log read 1 stored cache, which cost $" in run("explain", tmp_path / "log").stdout


@pytest.mark.skipif(not SHARED.exists(), reason="the programs' traffic is not present")
def test_the_losses_of_real_programs_add_up_to_what_they_paid_over_the_limit(tmp_path):
    for number, sequence in enumerate(read_sequences(SHARED)):
        log = tmp_path / str(number)
        with fresh_emulator() as emulator:
            client = watch(httpx2.Client(transport=emulator.transport), log)
            start = emulator.now()
            for each in sequence.requests:
                emulator.advance(max(start + each.time - emulator.now(), 0))
                post(client, each.path, each.body, each.headers)
        report = explain(log)
        paid = bill(emulator)
        dollars_per_token = report["cost"]["without_caching"] / (report["input_tokens"] + 5 * report["output_tokens"])
        named = sum(costs(report).values()) / dollars_per_token
        assert named >= paid - sequence.given["limit"] - 0.07 * paid, sequence.name
        # The limit takes the prompts as they are, and leaves OpenAI's longer retention alone.
        if not report["breaks"] and sequence.name != "smol-away/gpt":
            assert named <= paid - sequence.given["limit"] + 0.07 * paid, sequence.name
