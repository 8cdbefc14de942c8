"""A conversation's events, from the recorder to `explain`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from explain.loops import explain, places, run, verdicts
from support import ANTHROPIC, GEMINI, MODELS, RESPONSES, TOOLS, start
from warmprefix import Conversation, Layer
from warmprefix_record import Recorder, watch


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.mark.parametrize("model", MODELS)
def test_events_are_versioned_and_hold_no_text(emulator, log, model):
    chat = start(emulator, model, Layer(id="plan", priority=900, render="marzipan"), plugins=[Recorder(log)])
    replies = [chat.send("marzipan") for _ in range(3)]

    written = [json.loads(line) for line in log.read_text().splitlines()]
    assert written == [{"warmprefix_log": 1} | event.model_dump(mode="json") for event in chat.events]
    assert "marzipan" not in log.read_text()
    report = explain(log)
    assert verdicts(report) == [reply.verdict for reply in replies] == ["cold", "hit", "hit"]
    assert report["cache_hit_ratio"] == chat.usage.cached_input_tokens / chat.usage.input_tokens


@pytest.mark.parametrize("model", MODELS)
def test_declared_breaks_are_placed_and_priced(emulator, log, model):
    state = {"text": "Be kind."}
    style = Layer(id="style", priority=10, render=lambda _: state["text"], on_change="rebuild")
    chat = start(emulator, model, style, plugins=[Recorder(log)])
    chat.send("One.")
    state["text"] = "Be curt."
    chat.send("Two.")
    chat.set_tools([TOOLS[0], TOOLS[1].model_copy(update={"description": "New."}), TOOLS[2]])
    chat.send("Three.")
    chat.compact(keep=1)
    chat.send("Four.")

    report = explain(log)
    first = 0 if model in (ANTHROPIC, GEMINI) else 1
    assert places(report) == [
        (1, "system_changed", "system", 0),
        (2, "tools_edited", "tools", 1),
        (4, "history_trimmed", "messages", first),
    ]
    found = report["breaks"][0]
    assert (found["layer"], found["declared"], found["reason"]) == ("style", True, "rebuild")
    assert found["lost_tokens"] == emulator.exchanges[0].input_tokens - emulator.exchanges[1].cached_tokens
    assert found["lost_cost"] > 0


def test_threads_forks_and_restarts_share_one_log(emulator, log):
    recorder = Recorder(log)
    chat = start(emulator, ANTHROPIC, plugins=[recorder])
    chat.send("One.")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(chat.ask, map(str, range(16))))
    chat.fork().send("Aside.")
    Conversation.loads(chat.dumps(), client=emulator.client(ANTHROPIC), plugins=[Recorder(log)]).send("Two.")

    report = explain(log)
    assert verdicts(report) == ["cold"] + ["hit"] * 18
    assert (report["conversations"], report["input_tokens"]) == (2, sum(e.input_tokens for e in emulator.exchanges))


def test_a_log_that_lost_any_one_line_is_still_read(emulator, log):
    chat = start(emulator, "anthropic:claude-opus-5", plugins=[Recorder(log)])
    for options in ({}, {}, {"tool_choice": {"type": "any"}}):
        chat.send("Go.", options=options)
    lines = log.read_text().splitlines()
    for number, line in enumerate(lines):
        log.write_text("\n".join([*lines[:number], line[:40], *lines[number + 1 :]]))
        report = explain(log)
        assert [skipped["line"] for skipped in report["skipped"]] == [number + 1]
        assert len(report["requests"]) == 3 - ('"token_usage"' in line)


def test_gemini_creation_and_storage_are_billed_alike_from_both_logs(emulator, log, tmp_path):
    client = watch(emulator.client(GEMINI), tmp_path / "calls.jsonl")
    chat = start(emulator, GEMINI, cache={"gemini_strategy": "explicit"}, client=client, plugins=[Recorder(log)])
    chat.send("One.")
    chat.send("Two.")
    prices = tmp_path / "prices.json"
    prices.write_text(json.dumps({"gemini-3.8-flash": {"input": 1, "output": 0, "read": 0.1, "storage": 3}}))

    (cache,) = emulator.all_gemini_caches
    storage = cache.tokens * (1 + 3 * 600 / 3600) / 1e6
    replies = sum(e.input_tokens - 0.9 * e.cached_tokens for e in emulator.exchanges) / 1e6
    for path in (log, tmp_path / "calls.jsonl"):
        report = explain(path, "--prices", prices)
        assert verdicts(report) == ["hit", "hit"]
        assert report["cost"]["storage"] == pytest.approx(storage, rel=1e-4)
        assert report["cost"]["paid"] == pytest.approx(storage + replies, rel=1e-4)


DIAGNOSTICS = [
    (ANTHROPIC, "anthropic_diagnostics", "diagnostics", "previous_message_id"),
    (RESPONSES, "openai_diagnostics", "prompt_cache_options", "comparison_response_id"),
]


@pytest.mark.parametrize(("model", "key", "field", "name"), DIAGNOSTICS)
def test_the_providers_diagnosis_stands_beside_our_verdict(emulator, log, tmp_path, model, key, field, name):
    client = watch(emulator.client(model), tmp_path / "calls.jsonl")
    chat = start(emulator, model, cache={key: True, "key": "k"}, client=client, plugins=[Recorder(log)])
    first = chat.send("One.")
    chat.set_tools([tool.model_copy(update={"description": "New."}) for tool in TOOLS])
    second = chat.send("Two.")

    assert emulator.exchanges[1].body[field][name] == first.id
    assert second.diagnosis == "tools_changed"
    for path in (log, tmp_path / "calls.jsonl"):
        request = explain(path)["requests"][1]
        assert (request["cause"], request["provider_diagnosis"]) == ("tools_edited", "tools_changed")
        assert "tools_changed" in run("explain", path).stdout


@pytest.mark.parametrize(("model", "key", "field", "name"), DIAGNOSTICS)
def test_diagnostics_are_off_by_default_and_dropped_where_refused(emulator, log, model, key, field, name):
    emulator.refuse(name)
    for cache, expected in (({}, [200, 200, 200]), ({key: True}, [200, 200, 200, 400])):
        emulator.exchanges.clear()
        chat = start(emulator, model, cache=cache, plugins=[Recorder(log)])
        for text in ("One.", "Two.", "Three."):
            chat.send(text)
        assert sorted(exchange.status for exchange in emulator.exchanges) == expected
        assert name.encode() not in emulator.exchanges[-1].content
    assert explain(log)["fallbacks"] == {"diagnostics": 1}
