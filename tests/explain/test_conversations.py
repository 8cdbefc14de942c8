"""Telling conversations apart, and breaks from things that only look like them."""

import copy
import random

import pytest

from explain.loops import (
    APIS,
    MARKER,
    POLICY,
    SPARE_TOOLS,
    chat,
    explain,
    loop,
    places,
    verdicts,
    write_lines,
    write_log,
)
from warmprefix_cli.explaining import log_report
from warmprefix_cli.explaining.limits import Limits
from warmprefix_record import watch

each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def judged(tmp_path):
    names = iter(range(99))
    return lambda prompts, form="hashes": explain(write_log(tmp_path / str(next(names)), prompts, form))


def shuffled(runs, seed=0):
    """All their requests, each run's in order."""
    order = [n for n, prompts in enumerate(runs) for _ in prompts]
    random.Random(seed).shuffle(order)
    waiting = list(map(iter, runs))
    return [next(waiting[n]) for n in order]


def talk(name, turns=4, opening=None):
    texts = [opening or f"I am {name}."]
    for turn in range(turns):
        texts += ["OK.", f"Question {turn} of {name}."]
    return texts


@each_api
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("opening", [None, "Hi"])
@pytest.mark.parametrize("own_system", [False, True])
def test_conversations_that_look_alike_raise_no_alarm(judged, api, seed, opening, own_system):
    runs = [chat(api, *talk(n, opening=opening), system=f"You serve {n * own_system}.\n{POLICY}") for n in range(5)]
    report = judged(shuffled(runs, seed), "bodies")
    assert (report["breaks"], report["conversations"]) == ([], 5)


@each_api
def test_a_new_conversation_reads_the_shared_system_text(judged, api):
    report = judged([*chat(api, *talk("Ann", 1)), *chat(api, *talk("Bo", 1))])
    assert verdicts(report) == ["cold", "hit", "hit", "hit"]
    assert [request["conversation"] for request in report["requests"]] == [0, 0, 1, 1]


@each_api
def test_the_same_run_again_with_another_model_is_no_break(judged, api):
    second = loop(api)
    for prompt in second:
        prompt.model += "-next"
    report = judged([*loop(api), *loop(api), *second], "bodies")
    assert (report["breaks"], report["conversations"]) == ([], 3)


@each_api
def test_forks_retries_and_shared_examples_are_no_breaks(judged, api):
    main = chat(api, *talk("Ann"))
    aside = chat(api, *talk("Ann", 1), "OK.", "A side question.")[-1]
    examples = [chat(api, "2+2?", "4", "3+3?", "6", f"{n}+7?")[-1] for n in range(3)]
    assert judged([*main[:2], main[1], aside, *main[2:], main[1], *examples])["breaks"] == []


@each_api
def test_a_log_that_begins_in_mid_conversation(judged, api):
    runs = [chat(api, *talk(n))[n:] for n in range(4)]
    for seed in range(5):
        assert judged(shuffled(runs, seed), "bodies")["breaks"] == []


@each_api
def test_the_time_in_the_system_text_of_interleaved_conversations(judged, api):
    runs = [chat(api, *talk(name)) for name in ("Ann", "Bo", "Cy")]
    mixed = shuffled(runs)
    for second, prompt in enumerate(mixed):
        prompt.system = f"It is 12:00:{second:02}.\n{POLICY}"
    report = judged(mixed)
    later = [n for n, prompt in enumerate(mixed) if len(prompt.messages) > 1]
    assert places(report) == [(n, "system_changed", "system", 0) for n in later]
    assert report["conversations"] == 3


@each_api
def test_the_time_in_the_system_text_of_one_shot_requests(judged, api):
    prompts = [chat(api, f"Classify {n}.", system=f"It is 12:0{n}.\n{POLICY}")[0] for n in range(3)]
    report = judged(prompts)
    assert places(report) == [(n, "system_changed", "system", 0) for n in (1, 2)]
    assert report["breaks"][0]["lost_tokens"] > 3000


@each_api
def test_a_first_message_that_changes_on_every_request(judged, api):
    runs = [chat(api, *talk(name, opening=f"I am {name}. " * 20)) for name in ("Ann", "Bo")]
    mixed = shuffled(runs)
    for second, prompt in enumerate(mixed):
        prompt.messages[0] = "user", f"[12:00:{second:02}] {prompt.messages[0][1]}", []
    report = judged(mixed)
    later = [(n, "history_rewritten", "messages", p.index(0)) for n, p in enumerate(mixed) if len(p.messages) > 1]
    assert (places(report), report["conversations"]) == (later, 2)


@each_api
def test_a_sliding_window(judged, api):
    prompts = chat(api, *(f"Text {n}." for n in range(13)))
    for prompt in prompts:
        prompt.messages = prompt.messages[-5:]
    assert places(judged(prompts)) == [(n, "history_trimmed", "messages", prompts[0].index(0)) for n in range(3, 7)]


@each_api
def test_a_window_of_the_task_and_one_step(judged, api):
    prompts = chat(api, *(f"Text {n}." for n in range(11)))
    fork = chat(api, "Text 0.", "Another answer.", "Another question.")[-1]
    assert judged([*prompts[:3], fork, *prompts[3:]])["breaks"] == []
    for prompt in prompts[3:]:
        del prompt.messages[1:-2]
    assert places(judged(prompts)) == [(n, "history_trimmed", "messages", prompts[1].index(1)) for n in (3, 4, 5)]


@each_api
def test_a_reminder_inside_the_last_message(judged, api):
    prompts = chat(api, *talk("Ann"))
    for prompt in prompts:
        prompt.messages[-1] = "user", prompt.messages[-1][1] + " Remember the plan.", []
    expected = [(n, "tail_dropped", "messages", prompts[n].index(2 * n - 2)) for n in range(1, 5)]
    assert places(judged(prompts)) == expected


@each_api
def test_a_shuffle_of_one_request_breaks_twice_and_the_second_costs_little(judged, api):
    prompts = loop(api)
    prompts[4].tools.reverse()
    for form in ("bodies", "pairs"):
        there, back = judged(prompts, form)["breaks"]
        assert (there["request"], back["request"]) == (4, 5)
        assert 0 < back["lost_tokens"] < there["lost_tokens"] / 3


def test_a_change_after_the_last_marker_loses_nothing(tmp_path):
    bodies = [prompt.body() for prompt in chat("anthropic", *talk("Ann"))]
    for number, body in enumerate(bodies):
        body["messages"][-1]["content"].append({"type": "text", "text": f"Reminder {number}."})
    assert explain(write_lines(tmp_path / "tails", bodies))["breaks"] == []

    system = [{"type": "text", "text": POLICY, **MARKER}]
    bodies = [
        {
            "model": "claude-opus-5-5",
            "system": [*system, {"type": "text", "text": f"12:0{n}"}],
            "messages": [{"role": "user", "content": "Hi"}],
        }
        for n in range(3)
    ]
    report = explain(write_lines(tmp_path / "blocks", bodies))
    assert (report["breaks"], verdicts(report)) == ([], ["cold", "hit", "hit"])


def test_an_unmarked_history_is_not_called_healthy(tmp_path):
    bodies = [prompt.body() for prompt in chat("anthropic", *(f"Text {n}. " * 900 for n in range(7)))]
    for body in bodies:
        del body["messages"][-1]["content"][-1]["cache_control"]
    report = explain(write_lines(tmp_path / "log", bodies))
    assert verdicts(report) == ["cold"] + ["no_marker"] * 3
    assert report["causes"][0]["lost_tokens"] > 15_000


def test_spellings_that_the_provider_does_not_see(tmp_path):
    first, second = (prompt.body() for prompt in loop("anthropic", steps=2))
    first["messages"][0]["content"] = first["messages"][0]["content"][0]["text"]
    second["tools"].append({"name": "late", "input_schema": {}, "defer_loading": True})
    second["max_tokens"] = 99
    one, two = (prompt.body() for prompt in loop("openai-chat", steps=3)[1:])
    for holder in (*two["tools"], *(call for m in two["messages"] for call in m.get("tool_calls", ()))):
        holder["function"] = dict(reversed(holder["function"].items()))
    report = explain(write_lines(tmp_path / "log", [first, second, one, two]))
    assert (report["breaks"], report["conversations"]) == ([], 2)


@each_api
def test_arguments_in_another_key_order(judged, api):
    prompts = loop(api)
    position = next(
        n for n, m in enumerate(prompts[-2].messages) if m[0] == "assistant" and m[2] and len(m[2][0][2]) > 1
    )
    role, text, ((id, name, arguments),) = prompts[-1].messages[position]
    prompts[-1].messages[position] = role, text, [(id, name, dict(reversed(arguments.items())))]
    assert [place[:3] for place in places(judged(prompts))] == [(6, "history_reserialised", "messages")]


def test_a_history_that_the_server_holds(tmp_path):
    def step(number, tools, read):
        request = {"model": "gpt-4.1", "tools": tools, "instructions": POLICY, "input": f"Step {number}."}
        request |= {"previous_response_id": f"r{number - 1}"} if number else {}
        usage = {"input_tokens": 4000 + 1000 * number, "input_tokens_details": {"cached_tokens": read}}
        return {"request": request, "response": {"id": f"r{number}", "usage": usage}}

    tools = [{"type": "function", **tool} for tool in SPARE_TOOLS]
    steps = [step(0, tools, 0), step(1, tools, 4000), step(2, tools, 0), step(3, tools[::-1], 0)]
    report = explain(write_lines(tmp_path / "log", steps))
    assert verdicts(report) == ["cold", "hit", "provider_miss", "prefix_changed"]
    assert (report["conversations"], report["breaks"][0]["lost_tokens"]) == (1, 6000)


def test_what_is_forgotten_raises_no_alarm(judged, monkeypatch):
    monkeypatch.setattr(log_report, "Limits", lambda: Limits(request_bytes=60_000, body_bytes=1))
    slow, others = chat("anthropic", *talk("Ann")), [p for n in range(9) for p in chat("anthropic", *talk(n))]
    broken = copy.deepcopy(slow[-1])
    broken.system += "!"
    report = judged([*slow[:2], *others, *slow[2:-1], *others[:3], broken], "bodies")
    assert [(found["cause"], found["was"]) for found in report["breaks"]] == [("system_changed", None)]


@pytest.mark.parametrize("role", ["user", "developer"])
def test_a_reminder_behind_openais_breakpoint(tmp_path, role):
    bodies = [prompt.body() for prompt in chat("openai", *talk("Ann"))]
    for body in bodies:
        last = body["input"][-1]
        marker = {"prompt_cache_breakpoint": {"mode": "explicit"}} if role == "user" else {}
        last["content"] = [{"type": "input_text", "text": last["content"], **marker}]
        body["input"].append({"role": role, "content": "A reminder."})
    assert verdicts(explain(write_lines(tmp_path / "log", bodies))) == ["cold"] + ["hit"] * 4


@pytest.mark.parametrize("bodies", [False, True])
def test_a_break_inside_a_stored_cache(emulator, tmp_path, bodies):
    client = watch(emulator.client("gemini", api_version="v1beta"), tmp_path / "log", bodies=bodies)
    model, history = "gemini-2.5-flash", []
    for day, text in (("Monday", "One."), ("Monday", "Two."), ("Friday", "Long. " * 3000), ("Friday", "Four.")):
        cache = client.caches.create(model=model, config={"system_instruction": f"It is {day}. {POLICY}"})
        history.append({"role": "user", "parts": [{"text": text}]})
        client.models.generate_content(model=model, contents=history, config={"cached_content": cache.name})
        history.append({"role": "model", "parts": [{"text": "OK."}]})

    report = explain(tmp_path / "log")
    assert [request["cause"] for request in report["requests"]] == [None, None, "system_changed", "history_not_stored"]
    (found,) = report["breaks"]
    assert (found["lost_tokens"], found["offset"]) == (emulator.all_gemini_caches[2].tokens, 6 if bodies else None)
    assert found["lost_cost"] > 0
