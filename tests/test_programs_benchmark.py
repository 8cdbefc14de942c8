"""The benchmark of `optimize` on programs' traffic runs, bills rightly and notices a bad rewrite."""

import gzip
import json
from dataclasses import replace

import httpx2
import pytest

from benchmarks.programs import bills, cpu, memory, pinning, replay
from benchmarks.programs.apis import APIS
from benchmarks.programs.command import main
from benchmarks.programs.limit import cheapest, limit
from benchmarks.programs.shapes import SHAPES
from benchmarks.programs.traffic import SHARED, BrokenRun, Request, Sequence, read_sequences

RULES = "rule" * 1000 + "\n" + "law" * 1333  # 2,000 tokens.
BODY = {"model": "claude-opus-5-5", "max_tokens": 9, "system": RULES, "messages": [{"role": "user", "content": "Hi"}]}
ONCE = Sequence("once", "mix", [Request(0, "/v1/messages", {}, BODY)])


def test_a_file_is_billed_as_it_came_optimized_and_at_its_limit(tmp_path, capsys):
    rows = [
        {"time": time, "path": "/v1/messages", "headers": {}, "body": BODY | {"system": 0, "messages": [1]}}
        for time in (0, 10, 20)
    ]
    sequences = {"thrice": {"kind": "mix", "requests": rows}, "other": {"kind": "mix", "requests": rows}}
    file = tmp_path / "own.json.gz"
    file.write_bytes(gzip.compress(json.dumps({"sequences": sequences, "pieces": [RULES, *BODY["messages"]]}).encode()))
    main([str(file), "--only", "thrice"])
    output = capsys.readouterr().out
    name, _, plain, optimized, least = (cell.strip() for cell in output.splitlines()[2].split("|")[1:6])
    assert (name, plain, least) == ("thrice", "6,003", "2,901")
    assert 2901 <= int(optimized.replace(",", "")) < 6003
    assert "other" not in output


@pytest.mark.parametrize(
    ("times", "cost"), [((0,), 1), ((0, 10), 1.35), ((0, 600), 2), ((0, 600, 1200), 2.2), ((0, 10, 9000), 2.35)]
)
def test_the_limit_takes_the_cheapest_series(times, cost):
    assert cheapest(times, (300, 3600)) == pytest.approx(cost)


def test_a_history_that_the_server_holds_is_replayed_and_counted():
    headers = {"anthropic-beta": "message-threads-2026-08-12"}
    reply = {"id": "captured", "text": "word" * 100, "tool_calls": []}
    later = {key: value for key, value in BODY.items() if key != "system"}
    later["thread"] = {"type": "continue", "previous_message_id": "captured"}
    first = Request(0, "/v1/messages", headers, BODY | {"thread": {"type": "create"}}, reply)
    sequence = Sequence("thread", "mix", [first, Request(10, "/v1/messages", headers, later)])
    assert replay.replay(sequence, optimized=False) == 2001 + 2102
    assert limit(sequence) == pytest.approx(2001 * 1.35 + 101)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"system": RULES.replace("\n", "")}, "other words or roles"),
        ({"system": [], "messages": [{"role": "user", "content": RULES + "Hi"}]}, "other words or roles"),
        ({"cache_control": {"type": "for ever"}}, "refused"),
    ],
)
def test_a_bad_rewrite_ends_the_run(monkeypatch, change, complaint):
    def spoil(client, **_):
        send = client.send
        client.send = lambda request, **_: send(httpx2.Request("POST", request.url, json=BODY | change))

    monkeypatch.setattr(replay, "optimize", spoil)
    with pytest.raises(BrokenRun, match=f"once, request 0: .*{complaint}"):
        bills.measure(ONCE)


@pytest.mark.parametrize("api", APIS)
def test_pinning_and_cpu_are_measured_on_each_api(api):
    outcome = pinning.play(replace(SHAPES["Clock first, each turn"], steps=10), APIS[api])
    assert outcome.cached_share > 0.6
    assert cpu.measure(APIS[api], 500, pin_system=True, body_bytes=30_000).json >= 0


def test_another_process_sends_to_the_same_emulator():
    outcome = pinning.play(replace(SHAPES["Two processes, each turn"], steps=4), APIS["anthropic"])
    assert outcome.cached_share > 0.5


def test_memory_is_measured_at_each_total():
    first, second = memory.growth([5, 10], pin_system=True)
    assert 0 <= first <= second


@pytest.mark.skipif(not SHARED.exists(), reason="needs the captured traffic")
def test_the_computed_limits_match_the_given_ones():
    for sequence in read_sequences(SHARED):
        assert limit(sequence) == pytest.approx(sequence.given["limit"], rel=bills.TOLERANCE), sequence.name
