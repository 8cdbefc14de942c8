"""Every cause in a request is named, and mending any of them saves what the report said."""

from itertools import combinations, count

import pytest

from explain.loops import APIS, MARKER, POLICY, SPARE_TOOLS, chat, explain, loop, run, verdicts, write_lines, write_log
from warmprefix_record import watch
from warmprefix_testing import Emulator


def tools_reordered(prompts):
    for prompt in prompts[1::2]:
        prompt.tools.reverse()


def system_changed(prompts):
    for number, prompt in enumerate(prompts):
        prompt.system = f"It is 12:0{number}. {prompt.system}"


def history_rewritten(prompts):
    for number, prompt in enumerate(prompts[2:]):
        role, text, calls = prompt.messages[0]
        prompt.messages[0] = role, f"{number} {text}", calls


def tail_dropped(prompts):
    for prompt in prompts:
        prompt.messages.append(("user", "A reminder.", []))


def no_marker(prompts):
    for prompt in prompts:
        prompt.marked = False


def expired(prompts):
    for prompt in prompts:
        prompt.pause = 90_000


@pytest.fixture
def log_with(tmp_path):
    names = count()

    def write(api, faults):
        prompts = loop(api, steps=8)
        for fault in faults:
            fault(prompts)
        return write_log(tmp_path / str(next(names)), prompts)

    return write


def named(report):
    return {cause["cause"] for cause in report["causes"]}


@pytest.mark.parametrize(
    ("api", "faults"),
    [
        *((api, [tools_reordered, system_changed, history_rewritten]) for api in APIS),
        *((api, [system_changed, expired]) for api in APIS),
        ("anthropic", [system_changed, no_marker]),
        ("openai", [system_changed, no_marker]),
    ],
)
def test_each_set_of_mends_saves_what_was_said(log_with, api, faults):
    log = log_with(api, faults)
    report = explain(log)
    assert named(report) == {fault.__name__ for fault in faults}

    losses = [loss for request in report["requests"] for loss in request["causes"]]
    paid = report["cost"]["paid"]
    for size in range(1, len(faults) + 1):
        for mended in combinations(faults, size):
            left = [fault for fault in faults if fault not in mended]
            saved = paid - explain(log_with(api, left))["cost"]["paid"]
            names = {fault.__name__ for fault in mended}
            said = sum(loss["lost_cost"] or 0 for loss in losses if {loss["cause"], *loss["needs"]} <= names)
            if size == len(faults):
                assert said == pytest.approx(saved, rel=0.05)
            elif said:
                assert said <= 1.05 * saved


def test_the_report_says_which_mends_need_each_other(log_with):
    log = log_with("anthropic", [tools_reordered, system_changed])
    shown = run("explain", log).stdout
    assert "To save all of this, also fix: tools reordered." in shown
    assert "It also stands in the way of the saving from: system text changed." in shown
    assert "now: It is 12:07." in shown


def test_json_keeps_one_break_for_each_request(log_with):
    report = explain(log_with("anthropic", [tools_reordered, system_changed, tail_dropped]))
    assert [(found["request"], found["cause"]) for found in report["breaks"]] == [
        (number, "tools_reordered") for number in range(1, 8)
    ]
    last = report["breaks"][-1]
    assert [(cause["cause"], cause["section"], cause["needs"]) for cause in last["causes"]] == [
        ("tools_reordered", "tools", []),
        ("system_changed", "system", ["tools_reordered"]),
        ("tail_dropped", "messages", ["system_changed", "tools_reordered"]),
    ]
    assert sum(cause["lost_cost"] for cause in last["causes"]) == pytest.approx(last["lost_cost"])


@pytest.mark.parametrize("api", APIS)
def test_several_causes_within_the_tools_or_the_history(tmp_path, api):
    prompts = loop(api, steps=5)
    tail_dropped(prompts)
    last = prompts[-1]
    last.tools = [SPARE_TOOLS[0] | {"name": "late"}, *reversed(last.tools)]
    last.messages[0] = "user", last.messages[0][1] + "\n", []
    last.messages[2] = "tool", "(cleared)", last.messages[2][2]
    request = explain(write_log(tmp_path / "log", prompts))["requests"][-1]
    assert [cause["cause"] for cause in request["causes"]] == [
        "tools_added",
        "tools_reordered",
        "history_reserialised",
        "history_rewritten",
        "tail_dropped",
    ]


def test_a_clock_behind_the_last_marker_keeps_the_history_out_of_the_cache(tmp_path):
    bodies = [prompt.body() for prompt in chat("anthropic", *(f"Text {n}. " * 900 for n in range(7)))]
    for number, body in enumerate(bodies):
        del body["messages"][-1]["content"][-1]["cache_control"]
        body["system"] = [{"type": "text", "text": POLICY, **MARKER}, {"type": "text", "text": f"12:0{number}"}]
    report = explain(write_lines(tmp_path / "log", bodies))
    assert (named(report), report["breaks"]) == ({"no_marker", "system_changed"}, [])
    assert report["causes"][0]["lost_tokens"] > 15_000


def test_instructions_that_the_model_never_caches(tmp_path):
    def report(name, model, instructions, items):
        client = watch(Emulator().client("openai"), tmp_path / name)
        for step in range(6):
            items = [*items, {"role": "user", "content": f"Step {step}. " * 900}]
            client.responses.create(model=model, instructions=instructions, input=items)
            items = [*items, {"role": "assistant", "content": "OK."}]
        return explain(tmp_path / name)

    leaky = report("leaky", "gpt-6.2-sol", POLICY, [])
    mended = report("mended", "gpt-6.2-sol", None, [{"role": "developer", "content": POLICY}])
    (cause,) = leaky["causes"]
    assert cause["cause"] == "instructions_uncached"
    assert cause["lost_tokens"] == pytest.approx(mended["cached_input_tokens"] - leaky["cached_input_tokens"], rel=0.05)
    assert cause["lost_cost"] == pytest.approx(leaky["cost"]["paid"] - mended["cost"]["paid"], rel=0.05)
    assert verdicts(mended) == verdicts(report("older", "gpt-5.6-sol", POLICY, [])) == ["cold"] + ["hit"] * 5
