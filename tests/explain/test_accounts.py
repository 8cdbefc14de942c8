"""Different keys may have different caches, or share one."""

import json

import httpx2
import pytest

from explain.loops import explain
from explain.traffic import ALL_APIS, MARK, MARKED_APIS, RULES, costs, lines, request
from warmprefix_record import watch


@pytest.fixture
def report(emulator, tmp_path):
    def report(requests, *, one_cache=False):
        """Each request comes with the number of its key."""

        def serve(sent):
            headers = {name: value for name, value in sent.headers.items() if name != "authorization" or not one_cache}
            return emulator.transport.handle_request(
                httpx2.Request("POST", sent.url, headers=headers, content=sent.content)
            )

        client = watch(httpx2.Client(transport=httpx2.MockTransport(serve)), tmp_path / "log")
        for key, (path, body) in requests:
            emulator.advance(1)
            headers = {"authorization": f"Bearer dummy-{key}"}
            client.post(f"http://127.0.0.1{path}", json=body, headers=headers).raise_for_status()
        return explain(tmp_path / "log")

    return report


def chat(steps):
    turns = [turn for step in range(steps) for turn in (lines(f"Question {step}", 30), f"Answer {step}.")]
    return [*turns[:-2], [turns[-2], MARK]]


SHAPES = {
    "unmarked": lambda n: [RULES, f"Question {n}"],
    "marked": lambda n: [[RULES, MARK], f"Question {n}"],
    "identical": lambda n: [RULES, ["Go.", MARK]],
    "clock": lambda n: [[f"It is 10:0{n}.\n{RULES}", MARK], "Go."],
    "examples": lambda n: [RULES, "An example.", "Its answer.", [f"Question {n}", MARK]],
}


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_is_lost_between_keys(report, api, shape):
    found = report((n, request(api, *SHAPES[shape](n))) for n in range(6))
    assert (found["causes"], found["breaks"], found["cached_input_tokens"]) == ([], [], 0)


def test_a_loss_within_each_key_is_found_though_they_take_turns(report):
    found = report((n % 2, request("anthropic", RULES, f"Question {n}")) for n in range(6))
    assert [each["cause"] for each in found["requests"]] == [None, None, *["no_marker"] * 4]


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("one_cache", [False, True])
def test_a_conversation_outlives_its_keys(report, api, one_cache):
    found = report(((n, request(api, RULES, *chat(n))) for n in range(1, 7)), one_cache=one_cache)
    assert (found["conversations"], found["causes"], found["cached_input_tokens"] > 0) == (1, [], one_cache)


def test_a_break_is_found_though_the_key_rotates(report):
    requests = ((n, request("anthropic", f"It is 10:0{n}.\n{RULES}", *chat(n))) for n in range(1, 5))
    assert list(costs(report(requests, one_cache=True))) == ["system_changed"]


@pytest.mark.parametrize("api", MARKED_APIS)
def test_a_write_that_another_key_reads_is_not_in_vain(report, api):
    requests = [
        (key, request(api, [lines(f"Book {book}", 400), MARK], f"Question {book}.{key}"))
        for book in range(4)
        for key in range(2)
    ]
    found = report(requests, one_cache=True)
    assert "write_unread" not in costs(found)
    assert [each["verdict"] for each in found["requests"][1::2]] == ["hit"] * 4


def test_the_log_keeps_16_bits_of_a_key(report, tmp_path):
    report((key, request("anthropic", "Be brief.", "Hi")) for key in (1, 2, 1))
    first, second, third = (json.loads(line)["account"] for line in (tmp_path / "log").read_text().splitlines())
    assert first == third != second
    assert max(first, second) < 2**16
