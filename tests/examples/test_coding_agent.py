"""The agent as a user runs it: a process of its own, with its MCP server, against a loopback emulator."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from support import ANTHROPIC, ROOT, reads_all, sent
from warmprefix_testing import Turn

SCRIPT = ROOT / "docs/examples/coding_agent.py"
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs signals and named pipes.")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "AGENTS.md").write_text("Keep functions short. " * 300)
    return folder


@pytest.fixture
def launch(emulator, project):
    agents = []

    def launch(*arguments):
        environment = os.environ | {
            "HOME": str(project.parent),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        agents.append(subprocess.Popen([sys.executable, SCRIPT, *arguments], cwd=project, env=environment, **pipes))
        return agents[-1]

    with emulator.serve() as url:
        yield launch
        for agent in agents:
            agent.kill()


def read_until(agent, wanted):
    deadline = threading.Timer(120, agent.kill)
    deadline.daemon = True
    deadline.start()
    output = ""
    while not output.endswith(wanted):
        character = agent.stdout.read(1)
        assert character, output[-2000:]
        output += character
    deadline.cancel()
    return output


def test_it_runs_without_a_key(launch, project):
    agent = launch()
    output, _ = agent.communicate("Look around\n", timeout=120)
    assert all(text in output for text in ("First, what is here?", "-> list_files", "'AGENTS.md'", "[hit, $0.0"))
    assert agent.returncode == 0
    assert [file.name for file in project.iterdir()] == ["AGENTS.md"]


def test_after_a_kill_between_two_tools_only_the_second_runs(launch, emulator, project):
    os.mkfifo(project / "slow")  # Reading it blocks.
    calls = [
        ("set_todo", {"items": ["Mend it"]}),
        ("write_file", {"path": "first.txt", "text": "once"}),
        ("read_file", {"path": "slow"}),
        ("write_file", {"path": "../outside", "text": ""}),
    ]
    emulator.script(Turn(thinking="Hm.", tool_calls=calls), "Done.")
    agent = launch(ANTHROPIC)
    agent.stdin.write("Go\n/yes\n")
    with (project / "slow").open("w"):  # This returns once the server is reading.
        agent.kill()
        agent.wait()
    (project / "first.txt").unlink()
    (project / "slow").unlink()
    (project / "slow").write_text("SECOND")

    output, _ = launch(ANTHROPIC).communicate("/continue\n/yes\n", timeout=120)
    assert "Calls still open: read_file, write_file." in output
    assert "Done.\n[hit" in output
    assert all(text in sent(emulator) for text in ("Written.", "SECOND", "outside the project", "- Mend it"))
    assert not (project / "first.txt").exists()
    assert not (project.parent / "outside").exists()


def test_only_a_call_that_may_write_waits_for_approval(launch, emulator, project):
    calls = [("list_files", {}), *(("write_file", {"path": name, "text": ""}) for name in ("refused", "allowed"))]
    emulator.script(Turn(tool_calls=calls), "Done.")
    output, _ = launch(ANTHROPIC).communicate("Go\n/continue\n/no\n/yes\n/yes\n", timeout=120)
    assert [output.count(text) for text in ("Run list_files", "Run write_file", "No call is waiting")] == [0, 3, 1]
    assert ((project / "refused").exists(), (project / "allowed").exists()) == (False, True)
    assert "defer_loading" in sent(emulator)


def test_a_5_mb_result_is_cut_and_can_be_searched_after_a_kill(launch, emulator, project):
    (project / "log").write_text("all is well\n" * 210_000 + "the code is 4711\n" + "all is well\n" * 210_000)
    emulator.script(Turn(tool_calls=[("read_file", {"path": "log"})]), "It is long.")
    agent = launch(ANTHROPIC)
    agent.stdin.write("Read the log\n")
    read_until(agent, "It is long.\n[hit")
    agent.kill()
    agent.wait()
    assert "4711" not in sent(emulator)

    emulator.script(Turn(tool_calls=[("recall", {"pattern": "the code is"})]), "Found.")
    launch(ANTHROPIC).communicate("What is the code?\n", timeout=120)
    assert "the code is 4711" in sent(emulator)
    assert reads_all(emulator)


def test_an_interrupt_keeps_the_answer_so_far_and_undo_takes_it_back(launch, emulator):
    emulator.script("Hello.", "BEGUN \x1b[2J" + "and on " * 150_000 + "ENDED")
    agent = launch(ANTHROPIC)
    agent.stdin.write("Hi\nTalk\n")
    # The first piece overfills the pipe, so the agent waits in it. The others take many turns of its loop to read.
    read_until(agent, "BEGUN")
    agent.send_signal(signal.SIGINT)
    assert "\x1b" not in read_until(agent, "Interrupted.")

    agent.stdin.write("Shorter\n")
    read_until(agent, "[hit, at least $")
    assert ("BEGUN" in sent(emulator), "ENDED" in sent(emulator)) == (True, False)
    output, _ = agent.communicate("/undo\n/undo\nAgain\n/undo\n/undo\n/undo\n", timeout=120)
    assert "BEGUN" not in sent(emulator)
    assert reads_all(emulator, -1, 0)
    assert "Cannot rewind" in output
