"""What `optimize` does to a prompt is no break, and hides none."""

import httpx2
import pytest

from benchmarks.programs import pinning
from benchmarks.programs.apis import APIS
from benchmarks.programs.shapes import Shape, clock_each_step, clock_each_turn
from explain.loops import explain, places
from explain.traffic import ALL_APIS, MARK, MARKED_APIS, RULES, costs, lines, request
from warmprefix_optimize import optimize
from warmprefix_record import watch

each_api = pytest.mark.parametrize("api", ALL_APIS)
TASK = lines("Task", 200)


def cut(text):
    at = text.index("\n", len(text) // 2)
    return [text[:at], text[at:]]


def note(number):
    return f'<warmprefix-note part="1">\nIt is 12:0{number}.\n</warmprefix-note>'


def noted(api, form, system_of=lambda step: RULES, task_of=lambda step: TASK):
    """A chat whose note changes at every second step, and otherwise keeps its place."""
    for step in range(6):
        turns = []
        for turn in range(step + 1):
            texts = [task_of(step) if turn == 0 else lines(f"Step {turn}", 20), *([MARK] if turn == step else [])]
            if turn != step - step % 2:
                turns += [texts, "OK."]
            elif form == "block":
                turns += [[*texts, note(turn)], "OK."]
            else:
                turns += [texts, {"role": "developer", "content": note(turn)}, "OK."]
        yield request(api, [system_of(step), MARK], *turns[:-1])


@each_api
@pytest.mark.parametrize("place", ["system", "task"])
@pytest.mark.parametrize("order", [(False, True, True), (True, False, False)], ids=["cut", "joined"])
def test_the_same_text_in_other_blocks_is_no_break(traffic, api, place, order):
    requests = []
    for step, is_cut in enumerate(order):
        system = cut(RULES) if is_cut and place == "system" else [RULES]
        turns = [cut(TASK) if is_cut and place == "task" else [TASK], *(["OK."], ["Go on."]) * step]
        turns[-1] = [*turns[-1], MARK]
        requests.append(request(api, [*system, MARK], *turns))
    report = traffic.report(requests)

    assert (report["breaks"], report["conversations"]) == ([], 1)
    assert set(costs(report)) <= {"text_recut"}
    if api in MARKED_APIS:
        first, second, _ = traffic.emulator.exchanges
        assert report["requests"][1]["lost_tokens"] == first.input_tokens - second.cached_tokens


@each_api
def test_a_change_behind_a_new_cut_is_placed_in_the_body(traffic, api):
    first = request(api, [RULES, MARK], TASK, "OK.", ["Go on.", MARK])
    second = request(api, [*cut(RULES), MARK], "Another task.", "OK.", "Go on.", "OK.", ["And on.", MARK])
    assert places(traffic.report([first, second])) == [(1, "history_rewritten", "messages", api.startswith("openai"))]


@pytest.mark.parametrize(
    ("api", "form"), [*((api, "block") for api in ALL_APIS), ("openai", "message"), ("openai-chat", "message")]
)
def test_a_moved_note_is_no_fault_and_hides_none(traffic, api, form):
    report = traffic.report(noted(api, form))
    assert (report["breaks"], report["conversations"], costs(report)) == ([], 1, {})

    report = traffic.report(noted(api, form, system_of=lambda step: f"Day {step // 4}. {RULES}"))
    assert [(each["request"], [loss["cause"] for loss in each["causes"]]) for each in report["breaks"]] == [
        (4, ["system_changed"])
    ]
    report = traffic.report(noted(api, form, task_of=lambda step: f"Version {step // 2 > 0}. {TASK}"))
    assert [place[:2] for place in places(report)] == [(2, "history_rewritten")]


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "gemini"])
@pytest.mark.parametrize(
    ("shape", "causes"),
    [
        (Shape(clock_each_step, steps=8), set()),
        (Shape(clock_each_turn, steps=12, thinking=40), set()),
        (Shape(clock_each_turn, steps=8, steps_per_turn=1, answer=330, window=3), {"history_trimmed"}),
    ],
)
def test_a_pinned_system_prompt_does_not_break(tmp_path, monkeypatch, api, shape, causes):
    def watched(client: httpx2.Client, **options):
        return watch(optimize(client, **options), tmp_path / "log")

    monkeypatch.setattr(pinning, "optimize", watched)
    pinning.play(shape, APIS[api])
    report = explain(tmp_path / "log")
    named = {loss["cause"] for each in report["breaks"] for loss in each["causes"] if "section" in loss}
    assert (named, report["conversations"]) == (causes, 1)
