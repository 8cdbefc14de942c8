import os
import runpy
import subprocess
import sys

import pytest

from support import ROOT
from warmprefix_layers import StandardLayers
from warmprefix_testing import Turn, assert_prefix_stable

SCRIPT = ROOT / "docs/examples/coding_agent.py"


def test_it_runs_without_a_key(tmp_path):
    done = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line.split()[0] for line in done.stdout.splitlines()[:5]] == ["cold", "hit", "hit", "hit", "hit"]
    assert "return a + b" in done.stdout
    assert "(emulated)" in done.stdout
    assert not list(tmp_path.iterdir())


def test_it_takes_a_model_and_a_task(emulator, tmp_path):
    emulator.script(Turn(tool_calls=[("write_file", {"path": "src/a.py", "text": "x = 1\n"})]), "Done.")
    with emulator.serve() as url:
        environment = os.environ | {"HOME": str(tmp_path), "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "dummy"}
        command = [sys.executable, SCRIPT, "openai:gpt-5.6", "Set x."]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("Done.\n")
    assert (tmp_path / "src/a.py").read_text() == "x = 1\n"


@pytest.fixture
def agent(emulator, tmp_path):
    (tmp_path / "project").mkdir()
    layers = StandardLayers(folder=tmp_path / "project", global_rules=[])
    return runpy.run_path(str(SCRIPT))["Agent"]("anthropic:claude-opus-5-5", layers, emulator.client("anthropic"))


def test_the_todo_list_and_the_syntax_check_reach_the_model(agent, emulator):
    emulator.script(
        Turn(tool_calls=[("set_todo", {"items": ["Mend it"]}), ("write_file", {"path": "a.py", "text": "("})])
    )
    agent.run("Go")
    assert b"- Mend it" in emulator.exchanges[-1].content
    assert b"syntax check" in emulator.exchanges[-1].content
    assert_prefix_stable(agent.chat)


def test_bad_calls_are_answered_with_errors(agent, emulator, tmp_path):
    calls = [("write_file", {"path": path, "text": ""}) for path in ("../outside", ".git/config")]
    calls += [("read_file", {"path": "absent"}), ("read_file", {}), ("run", {"task": "again"})]
    emulator.script(Turn(tool_calls=calls))
    assert agent.run("Go") == "OK."
    assert [result.error for result in agent.chat.messages[-2].tool_results] == [True] * 5
    assert [file.name for file in tmp_path.rglob("*")] == ["project"]
