"""`warmprefix run`, as a real process around a real script."""

import json
import multiprocessing
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from warmprefix_cli.running.commands import possible_callers
from warmprefix_cli.running.console_scripts import script_path
from warmprefix_testing import Turn

COMMAND = [str(Path(sys.executable).with_name("warmprefix")), "run"]
LEAKY = """
import anthropic

client = anthropic.Anthropic()
rules = "\\n".join(f"Rule {n}: read module {n} before you change it." for n in range(400))
tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("edit", "grep", "read")]
messages = [{"role": "user", "content": "Fix the bug."}]
for step in range(6):
    tools.reverse()
    system = f"It is 12:0{step}.\\n{rules}"
    reply = client.messages.create(model="claude-opus-5-5", max_tokens=9, system=system, tools=tools, messages=messages)
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "line\\n" * 200}
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
print("Fixed.")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(emulator, monkeypatch):
    emulator.strict = True
    emulator.respond = lambda _: Turn(tool_calls=[("grep", {})])
    with emulator.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        yield emulator


def run(source, *arguments, **options):
    Path("app.py").write_text(source)
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)


def amount(label, report):
    return float(re.search(rf"{label}[^$]*\$([\d.]*\d)", report)[1])


def test_a_leaky_script_is_explained_and_pinning_saves_what_was_estimated(server):
    before = run(LEAKY, "--log", "log.jsonl", "app.py")
    after = run(LEAKY, "--pin-system", "--log", "log.jsonl", "app.py")

    assert (before.returncode, before.stdout, after.stdout) == (0, "Fixed.\n", "Fixed.\n")
    assert "system text changed" in before.stderr
    assert "6 requests in 1 conversation, 0 breaks" in after.stderr
    assert "Estimate" not in after.stderr
    saved = amount("Paid", before.stderr) - amount("Paid", after.stderr)
    assert amount("Estimate: --pin-system", before.stderr) == pytest.approx(saved, rel=0.1)
    assert len(Path("log.jsonl").read_text().splitlines()) == 12
    assert "Rule" not in Path("log.jsonl").read_text() + before.stderr


def test_optimize_saves_what_was_estimated(server):
    steady = LEAKY.replace("12:0{step}", "noon")
    before = run(steady, "--bodies", "app.py")
    after = run(steady, "--optimize", "app.py")
    saved = amount("Paid", before.stderr) - amount("Paid", after.stderr)
    assert amount("Estimate: --optimize", before.stderr.splitlines()[-1]) == pytest.approx(saved, rel=0.1)
    assert "was: " in before.stderr


@pytest.mark.parametrize("target", [["app.py"], ["-m", "app"]])
def test_arguments_input_imports_and_status_are_the_programs(target):
    Path("helper.py").write_text("STATUS = 7")
    source = "import json, sys, helper; print(json.dumps([__name__, input(), *sys.argv[1:]])); sys.exit(helper.STATUS)"
    arguments = ["--help", "--optimize", "-m", "--", "two words"]
    result = run(source, *target, *arguments, input="typed")
    assert (result.returncode, json.loads(result.stdout)) == (7, ["__main__", "typed", *arguments])
    assert "no model request" in result.stderr


def test_a_traceback_is_the_programs_own():
    result = run("1 / 0", "app.py")
    assert result.returncode == 1
    assert re.findall(r'File "(.*?)"', result.stderr) == ["app.py"]


def test_a_program_that_is_terminated_is_still_reported_on():
    Path("app.py").write_text("import time; print(flush=True); time.sleep(60)")
    with subprocess.Popen([*COMMAND, "app.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.terminate()
        assert "no model request" in process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "no file missing.py"),
        (["sh"], "not a Python command"),
        (["--log", ".", "app.py"], "Cannot write"),
    ],
)
def test_a_mistake_is_named_before_the_program_runs(arguments, message):
    result = run("print('ran')", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


ASKS = """
import httpx2
from warmprefix_testing import Emulator

def ask(number):
    emulator = Emulator()
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": "Mind the stock. " * 500}
    body["messages"] = [{"role": "user", "content": f"Shelf {number}?"}]
    client = httpx2.Client(transport=emulator.transport, base_url="http://127.0.0.1")
    client.post("/v1/messages", json=body).raise_for_status()
    return emulator.exchanges[0].written_tokens > 0
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize("flags", [[], ["--optimize"]])
def test_workers_are_watched_and_optimized(method, flags):
    source = f"""{ASKS}
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        print(pool.map(ask, range(3))[0])
"""
    result = run(source, *flags, "app.py")
    assert (result.stdout, result.stderr.split()[:2]) == (f"{bool(flags)}\n", ["3", "requests"])
    assert "Not in this report" not in result.stderr


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_of_workers_count_once_whatever_the_working_folder_holds(method):
    Path("pydantic.py").write_text("raise SystemExit('shadowed')")
    source = f"""{ASKS}
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

def descend(depth):
    ask(depth)
    if depth:
        with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
            pool.submit(descend, depth - 1).result()

if __name__ == "__main__":
    descend(2)
"""
    result = run(source, "app.py")
    assert (result.returncode, result.stderr.split()[:2]) == (0, ["3", "requests"])


def test_a_python_subprocess_is_left_alone_and_named():
    Path("secrets.py").write_text("KEY = 1")
    Path("tool.py").write_text(
        "import os, secrets, sys; print(secrets.KEY, sorted(sys.modules), sys.path, os.getenv('PYTHONPATH'))"
    )
    plain = subprocess.run([sys.executable, "tool.py"], capture_output=True, text=True, check=True)
    result = run("import subprocess, sys; subprocess.run([sys.executable, 'tool.py'])", "app.py")
    assert result.stdout == plain.stdout
    assert "other programs that it started (another Python)" in result.stderr


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (["/usr/bin/python3.12", "tool.py"], ["another Python"]),
        (["env", "MODE=1", b"python", "tool.py"], ["another Python"]),
        ("cd tools && MODE=1 python tool.py | node", ["another Python", "node"]),
        (["/bin/sh", "-c", "uv run tool.py"], ["uv"]),
        (COMMAND, ["warmprefix"]),
        (["echo", "python"], []),
        ("true &", []),
    ],
)
def test_the_programs_that_may_call_a_model_are_found_in_a_command(command, names):
    assert list(possible_callers(command)) == names


@pytest.mark.parametrize("start", ["os.system('node')", "os.execv(sys.executable, ['python', '-c', ''])"])
def test_a_program_that_is_started_without_subprocess_is_named(start):
    source = f"import os, sys; os.environ['PATH'] = ''; {start}"
    assert "other programs that it started" in run(source, "app.py").stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_that_outlives_the_run_leaves_nothing_behind(method, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    Path("app.py").write_text(f"""{ASKS}
import multiprocessing, os

def linger(gate):
    os.read(gate.fileno(), 1)
    ask(1)
    print("asked", flush=True)

if __name__ == "__main__":
    from multiprocessing.connection import Connection
    multiprocessing.get_context({method!r}).Process(target=linger, args=[Connection(os.dup(0))]).start()
    os._exit(0)
""")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "--bodies", "app.py"], text=True, **pipes) as process:
        process.wait()
        printed, report = process.communicate("go")
    assert (printed, list(Path("temporary").iterdir())) == ("asked\n", [])
    assert "not recorded" not in report


def test_an_installed_command_gets_its_own_path():
    assert script_path("warmprefix", ".") == COMMAND[0]


def test_a_console_script_runs_by_its_name(monkeypatch):
    Path("site/shop-1.dist-info").mkdir(parents=True)
    Path("site/shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    Path("site/shop-1.dist-info/entry_points.txt").write_text("[console_scripts]\nshop = shop_cli:main\n")
    Path("site/shop_cli.py").write_text(f"""{ASKS}
import os, subprocess, sys

def main():
    print(os.path.basename(sys.argv[0]), *sys.argv[1:], flush=True)
    if sys.argv[1] == "again":
        return 3
    ask(1)
    return subprocess.call([sys.executable, sys.argv[0], "again"])
""")
    Path("shop").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    result = run("", "shop", "--help")
    assert (result.returncode, result.stdout, result.stderr.split()[:2]) == (
        3,
        "shop --help\nshop again\n",
        ["1", "request"],
    )


def test_what_was_not_seen_is_said_in_one_line(server):
    Path("node").write_text("#!/bin/sh\n")
    Path("node").chmod(0o700)
    source = """
import contextlib, json, os, subprocess, sys, urllib.request
import anthropic

body = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
anthropic.Anthropic().messages.create(**body)
with contextlib.suppress(anthropic.BadRequestError):
    anthropic.Anthropic().messages.create(**body | {"messages": []})
for _ in range(2):
    urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode())
for command in (["./node"], ["true"], [sys.executable, "-I", "-c", ""]):
    subprocess.run(command)
"""
    assert (
        "Not in this report: 1 request that failed; 2 requests sent with another HTTP client, such as requests; "
        "any requests of other programs that it started (another Python, node)."
    ) in run(source, "app.py").stderr.splitlines()


def test_boto3_is_not_taken_for_another_client(server):
    source = """
import os, boto3

keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
client = boto3.client("bedrock-runtime", endpoint_url=os.environ["ANTHROPIC_BASE_URL"], **keys)
client.converse(modelId="us.anthropic.claude-sonnet-4-6", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
"""
    report = run(source, "app.py").stderr
    assert (report.split()[:2], "Not in this report" in report) == (["1", "request"], False)


def test_an_open_stream_counts_once_though_the_program_forks():
    source = """
import os, sys, httpx2
from warmprefix_testing import Emulator

client = httpx2.Client(transport=Emulator().transport, base_url="http://127.0.0.1")
body = {"model": "claude-opus-5-5", "max_tokens": 9, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
lines = client.send(client.build_request("POST", "/v1/messages", json=body), stream=True).iter_lines()
next(line for line in lines if line.startswith("data:") and "message_stop" in line)
if os.fork():
    os.wait()
"""
    assert run(source, "app.py").stderr.split()[:2] == ["1", "request"]


@pytest.mark.parametrize("flag", ["--optimize", "--pin-system"])
def test_a_run_is_not_advised_to_use_its_own_flags(server, flag):
    report = run(LEAKY.replace("It is 12:0{step}", "Mood: {step // 3}"), flag, "app.py").stderr
    assert "system text changed" in report
    assert flag not in report
    assert "--optimize" not in report
