"""The lines on what `--optimize` and `--pin-system` would have saved."""

import subprocess
import sys

import pytest

from cli.test_run import amount, folder, run  # noqa: F401
from support import ROOT
from warmprefix import Usage
from warmprefix_cli.running import estimate
from warmprefix_cli.running.estimate_lines import estimate_lines
from warmprefix_optimize import Estimate
from warmprefix_prices import Prices

PROGRAM = """
import sys
sys.path.insert(0, {tests!r})
from optimize.agents import CALL, Agent
from support import RULES
from warmprefix_testing import Emulator

emulator = Emulator(respond=lambda _: CALL)
agent = Agent({api!r}, emulator.client({api!r}), model={model!r})
for step in range(8):  # Each adds more than a server may round away, since no smaller gain is claimed.
    agent.step({system}, ["edit", "grep", "read"][:: {order}], result=f"Line {{step}}.\\n" * 500)
"""


def program(api, model=None, system="RULES", order="1"):
    return PROGRAM.format(tests=str(ROOT / "tests"), api=api, model=model, system=system, order=order)


@pytest.mark.parametrize(
    ("flag", "source"),
    [
        ("--optimize", program("bedrock")),
        ("--optimize", program("openai", "gpt-6.2-sol")),
        ("--optimize", program("gemini", order="(-1) ** (step // 2)")),
        ("--pin-system", program("openai-chat", "gpt-5.1", system="f'Step {step}.\\n{RULES}'")),
    ],
    ids=["markers", "instructions", "order", "pinning"],
)
def test_the_estimate_is_near_the_real_saving(flag, source):
    before, after = run(source, "app.py"), run(source, flag, "app.py")
    saved = amount("Paid", before.stderr) - amount("Paid", after.stderr)
    assert saved > 0
    assert amount(f"Estimate: {flag}", before.stderr) == pytest.approx(saved, rel=0.1)
    assert "Estimate" not in after.stderr


def test_an_estimate_changes_no_request():
    script = program("anthropic").replace("emulator = ", "estimate_all(print, pin_system=True)\nemulator = ")
    script = f"from warmprefix_optimize import estimate_all\n{script}\nprint(emulator.exchanges[-1].content)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout
    assert (printed.count("Estimate("), printed.count("cache_control")) == (8, 0)


def usage(read=0, written=0):
    return Usage(input_tokens=100_000, output_tokens=9, cached_input_tokens=read, cache_creation_input_tokens=written)


SONNET = "claude-sonnet-4-6"


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([(1, SONNET, usage(read=100_000))], "saved about $0.2700 on this run."),
        ([(1, SONNET, usage(read=100))], "saved nothing on this run."),
        ([(1, SONNET, usage(written=100_000))], "cost about $0.0750 more on this run."),
        ([(1, "own", usage(read=5000))], "saved about 5,000 uncached tokens (price unknown) on this run."),
        ([(1, "own", usage()), (1, SONNET, usage())], "nothing on this run, leaving out 1 request of unknown cost."),
        ([(1, SONNET, usage(read=100_000)), (2, SONNET, usage())], "saved at least $0.2700 on this run. What its 2"),
        ([(1, SONNET, usage(written=100_000)), (2, SONNET, usage())], "saved an unknown amount on this run. What"),
    ],
)
def test_the_line_says_only_what_is_known(tmp_path, monkeypatch, requests, expected):
    for process, model, optimized in requests:
        monkeypatch.setattr(estimate.os, "getpid", lambda process=process: process)
        estimate._note(str(tmp_path), "--optimize", Estimate("anthropic", model, 1.79e9, usage(), optimized))
    monkeypatch.undo()
    [line] = estimate_lines(str(tmp_path), Prices())
    assert expected in line
