"""The frameworks' benchmark: its recipes, checks and counts. No framework is needed."""

import ast

import pytest

from benchmarks.frameworks.apps.workload import Workload
from benchmarks.frameworks.environments import FRAMEWORKS, BrokenRun
from benchmarks.frameworks.recipes import PAGE, recipes
from benchmarks.frameworks.stage import Stage, on_conversation
from manual import blocks
from warmprefix_optimize import optimize


def bare_loop(stage, stale=False):
    """Stands in for a framework's process."""

    def do(job, api, name, mode, turns, leaky):
        client, workload, messages = stage.emulator.client(api), Workload(leaky), []
        if mode == "pinned":
            optimize(client, pin_system=True)
        tools = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in workload.tools]
        for text in turns:
            content = text
            while content:
                messages.append({"role": "user", "content": content})
                system = Workload().system() if stale else workload.system()
                reply = client.messages.create(
                    model=name, max_tokens=100, system=system, tools=workload.ordered(tools), messages=messages
                )
                messages.append({"role": "assistant", "content": reply.content})
                content = [
                    {"type": "tool_result", "tool_use_id": block.id, "content": workload.run_tool(**block.input)}
                    for block in reply.content
                    if block.type == "tool_use"
                ]
            workload.step += 1

    return do


def test_the_page_has_a_recipe_for_each_framework_that_binds_a_model():
    assert list(recipes()) == list(FRAMEWORKS)
    for recipe in recipes().values():
        last = ast.parse(recipe.code).body[-1]
        assert last.targets[0].id == "model"
        assert "pin_system=True" in recipe.code
        assert PAGE.read_text(encoding="utf-8").splitlines()[last.lineno - 1].startswith("model = ")


def test_no_other_block_of_the_page_goes_unrun():
    assert PAGE.read_text(encoding="utf-8").count("```py") == len(recipes()) + len(blocks(PAGE))


def test_only_the_leaky_workload_changes_between_steps():
    def prompt(leaky, step):
        workload = Workload(leaky, step=step)
        return workload.system(), workload.ordered(workload.tools)

    assert prompt(False, 0) == prompt(False, 1)
    assert all(first != second for first, second in zip(prompt(True, 0), prompt(True, 1), strict=True))


def test_a_pinned_loop_is_counted_near_a_conversation():
    stage = Stage()
    plain, pinned = (stage.play(bare_loop(stage), "anthropic", mode) for mode in ("plain", "pinned"))
    assert plain.share == 0
    assert pinned.share > 0.9
    assert pinned.share == pytest.approx(on_conversation("anthropic").share, abs=0.02)
    assert pinned.bill < plain.bill / 4


def test_a_loop_that_withholds_the_time_is_not_counted():
    stage = Stage()
    with pytest.raises(BrokenRun, match="Request 2 does not tell the model the time"):
        stage.play(bare_loop(stage, stale=True), "anthropic", "plain")


def test_a_loop_that_stops_early_is_not_counted():
    with pytest.raises(BrokenRun, match="Expected 20 requests"):
        Stage().play(lambda job, **_: None, "anthropic", "plain")
