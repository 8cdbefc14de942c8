"""The Quill example, found by its entry points alone: conversed with, watched, optimized and explained."""

import json
import os
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest

from examples.quill_server import MARKER, serving
from support import ROOT

PACKAGE = ROOT / "docs/examples/quill-provider"
RATES = {"input": 2, "output": 10, "read": 0.2, "write": 2.5}

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="uv is needed to install the package")

PRELUDE = """
import sys
import httpx2

client = httpx2.Client(base_url=sys.argv[1], trust_env=False)
RULES = "".join(f"Rule {n}: read module {n} before you change it.\\n" for n in range(200))


def loop(clock=False, shuffles=False, own_markers=False):
    marker = {"keep_warm": True} if own_markers else {}
    gadgets = [{"label": name, "about": "Runs it.", "takes": {}} for name in ("edit", "grep")]
    turns = []
    for minute in range(4):
        turns.append({"by": "person", "pieces": [{"words": f"Question {minute}? " * 50}]})
        preamble = [{"words": f"It is 09:0{minute if clock else 0}.\\n{RULES}"} | marker]
        if shuffles:
            gadgets.reverse()
        last = turns[-1] | {"pieces": [turns[-1]["pieces"][0] | marker]}
        body = {"engine": "q1", "gadgets": gadgets, "preamble": preamble, "turns": [*turns[:-1], last]}
        reply = client.post("/v1/compose", json=body).raise_for_status().json()
        turns.append({"by": "engine", "pieces": reply["pieces"]})
"""
CONVERSATION = """
from warmprefix import Conversation, Layer, Tool
from warmprefix_record import Recorder

layers = [Layer(id="rules", render=RULES)]
chat = Conversation("quill:q1", client=client, layers=layers, plugins=[Recorder("log.jsonl")])
"""
WATCH = "from warmprefix_record import watch\nwatch(client, 'log.jsonl', bodies=True)\n"
OPTIMIZE = "from warmprefix_optimize import conversation, optimize\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    command = ["uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", target, PACKAGE]
    subprocess.run(command, cwd=target, check=True, capture_output=True, timeout=300)
    return target


@pytest.fixture
def quill():
    with serving() as server:
        yield server


class Shell:
    def __init__(self, folder, installed, url):
        self._folder = folder
        self._environment = os.environ | {"PYTHONPATH": str(installed), "COLUMNS": "200"}
        self._url = url

    def python(self, *arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=self._folder, env=self._environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def script(self, code):
        done = self.python("-c", PRELUDE + code, self._url)
        assert not done.stderr  # A request that fails open leaves a warning.
        return done.stdout

    def warmprefix(self, *arguments):
        return self.python("-c", "from warmprefix_cli.main import app; app()", *arguments)

    def explain(self):
        (self._folder / "prices.json").write_text(json.dumps({"q1": RATES}))
        report = json.loads(self.warmprefix("explain", "log.jsonl", "--json", "--prices", "prices.json").stdout)
        assert report["skipped"] == []
        return report


@pytest.fixture
def shell(tmp_path, installed, quill):
    return Shell(tmp_path, installed, quill.url)


def size(meter):
    return meter["fresh"] + meter["recalled"] + meter["kept"]


def each_reads_the_last(meters):
    return len(meters) > 1 and all(now["recalled"] == size(before) for before, now in pairwise(meters))


def bill(meters):
    rates = {"fresh": RATES["input"], "said": RATES["output"], "recalled": RATES["read"], "kept": RATES["write"]}
    return pytest.approx(sum(meter[name] * rate for meter in meters for name, rate in rates.items()) / 1e6)


def test_it_passes_the_contract_with_no_check_turned_off(shell, tmp_path):
    shutil.copy(PACKAGE / "test_quill.py", tmp_path)
    lines = shell.python("-m", "pytest", "-q", "-rs").stdout.splitlines()
    skipped = sorted(line.split(": ")[1] for line in lines if line.startswith("SKIPPED"))
    assert skipped == ["a stand-in server's reads are made up", "encode refuses files"]


def test_plugins_lists_it(shell):
    rows = [line.split() for line in shell.warmprefix("plugins").stdout.splitlines() if "quill" in line]
    assert rows == [[kind, "quill", "quill-provider", "0.1.0", "ok"] for kind in ("provider", "format")]


def test_a_conversation_hits(shell, quill):
    said = shell.script(CONVERSATION + "print(*(chat.send(text).verdict for text in 'abc'))")
    assert said == "cold hit hit\n"
    assert each_reads_the_last(quill.meters)


def test_a_conversation_reads_its_prewarm(shell, quill):
    assert shell.script(CONVERSATION + "chat.prewarm(); print(chat.send('a').verdict)") == "hit\n"
    assert quill.lines[0]["request"]["most_said"] == 1


@pytest.mark.parametrize(
    "code", [CONVERSATION + "for text in 'abcd': chat.send(text)", OPTIMIZE + "optimize(client); loop()"]
)
def test_a_refused_marker_is_dropped_once_and_for_all(shell, quill, code):
    quill.takes_markers = False
    shell.script(code)
    assert [line["status"] for line in quill.lines] == [400, 200, 200, 200, 200]
    assert MARKER not in json.dumps(quill.lines[1:])


def test_a_plain_loop_reads_nothing_and_is_told_why(shell, quill):
    shell.script(WATCH + "loop()")
    report = shell.explain()
    assert [meter["recalled"] for meter in quill.meters] == [0] * 4
    assert [(each["model"], each["input_tokens"]) for each in report["requests"]] == [
        ("q1", size(meter)) for meter in quill.meters
    ]
    assert [each["cause"] for each in report["causes"]] == ["no_marker"]


@pytest.mark.parametrize("arguments", ["", "shuffles=True", "own_markers=True"])
def test_optimize_makes_a_plain_loop_read(shell, quill, arguments):
    shell.script(OPTIMIZE + f"optimize(client); loop({arguments})")
    assert each_reads_the_last(quill.meters)


def test_pin_system_keeps_a_clock_from_breaking_the_prefix(shell, quill):
    shell.script(OPTIMIZE + "optimize(client, pin_system=True)\nloop(clock=True)")
    assert all(meter["recalled"] > 2400 for meter in quill.meters[1:])
    assert "09:03" in json.dumps(quill.lines[-1]["request"]["turns"])


def test_run_optimizes_an_unedited_script(shell, quill, tmp_path):
    (tmp_path / "agent.py").write_text(PRELUDE + "loop(shuffles=True)")
    report = shell.warmprefix("run", "--optimize", "agent.py", quill.url).stderr
    assert each_reads_the_last(quill.meters)
    assert "4 requests" in report


def as_har(lines):
    entries = [
        {
            "startedDateTime": f"2026-01-01T09:00:0{second}Z",
            "request": {"method": "POST", "url": line["url"], "postData": {"text": json.dumps(line["request"])}},
            "response": {"status": 200, "content": {"text": json.dumps(line["response"])}},
        }
        for second, line in enumerate(lines)
    ]
    return [{"log": {"entries": entries}}]


LOGS = {
    "watched": None,
    "exchanges": list,
    "exchanges without URLs": lambda lines: [{key: line[key] for key in ("request", "response")} for line in lines],
    "HAR": as_har,
}


@pytest.mark.parametrize("kind", LOGS)
def test_explain_names_and_prices_a_clock(shell, quill, tmp_path, kind):
    shell.script(WATCH + "loop(clock=True, own_markers=True)")
    if LOGS[kind]:
        (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in LOGS[kind](quill.lines)))
    report = shell.explain()

    assert [(each["request"], each["cause"]) for each in report["breaks"]] == [(n, "system_changed") for n in (1, 2, 3)]
    first = report["breaks"][0]
    assert (first["section"], first["offset"]) == ("system", len("It is 09:0"))
    assert first["now"].startswith("It is 09:01.")
    assert first["lost_cost"] == pytest.approx(size(quill.meters[0]) * (RATES["write"] - RATES["read"]) / 1e6)
    assert report["cost"]["paid"] == bill(quill.meters)
    assert report["conversations"] == 1


def test_explain_names_tools_that_moved(shell):
    shell.script(WATCH + "loop(shuffles=True, own_markers=True)")
    first = shell.explain()["breaks"][0]
    assert (first["cause"], first["was"], first["now"]) == ("tools_reordered", "grep", "edit")


def test_explain_names_and_prices_a_conversations_break(shell, quill):
    shell.script(CONVERSATION + "chat.send('a'); chat.set_tools([Tool(name='grep')]); chat.send('b')")
    report = shell.explain()
    [found] = report["breaks"]
    assert (found["request"], found["cause"], found["declared"]) == (1, "tools_added", True)
    assert found["lost_cost"] > 0
    assert report["cost"]["paid"] == bill(quill.meters)
