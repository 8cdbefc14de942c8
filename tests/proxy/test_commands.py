"""`warmprefix serve` and `warmprefix run --`, as real processes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.proxy.contestants import upstream_options as routes
from benchmarks.proxy.running import free_port
from proxy.servers import FIRST_EVENT, PATIENCE, STREAM_HEAD, chunk, connect, question, read_until, until
from support import calling
from warmprefix_testing import Emulator

WARMPREFIX = str(Path(sys.executable).with_name("warmprefix"))
# The Python that runs it has no hook of ours, so this stands for any language.
AGENT = """
import json, os, urllib.request

messages = [{"role": "user", "content": "Fix the bug."}]
tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("grep", "read")]
rules = "\\n".join(f"Rule {n}: read module {n} before you change it." for n in range(400))
for step in range(5):
    body = {"model": "claude-opus-5-5", "max_tokens": 9, "system": rules, "tools": tools, "messages": messages}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/messages"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"x-api-key": "dummy"})
    reply = json.load(urllib.request.urlopen(request))
    result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": "line\\n" * 200}
    messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]
print("Fixed.")
"""
COUNTS_SIGNALS = """
import os, signal, sys, time, urllib.request

caught = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: caught.append(number))
print("ready", sys.stdin.isatty(), flush=True)
while not caught:
    time.sleep(0.01)
time.sleep(0.5)
print("caught", caught, urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").status, "end", flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WARMPREFIX_TOKEN", raising=False)


@pytest.fixture
def emulated():
    emulator = Emulator(respond=lambda _: calling(thinking=""))
    with emulator.serve() as emulator.url:
        yield emulator


def warmprefix(*arguments, **options):
    return subprocess.run([WARMPREFIX, *arguments], capture_output=True, text=True, timeout=120, **options)


def python(source):
    return ["--", sys.executable, "-c", source]


def dollars(label, text):
    return float(re.search(rf"{label}[^$]*\$([\d.]*\d)", text)[1])


@contextmanager
def started(*command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **pipes | options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(url, *options):
    with started(WARMPREFIX, "serve", "--port", "0", *routes(url), *options) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.url = re.fullmatch(r"export ANTHROPIC_BASE_URL=(.*)/anthropic\n", line)[1]
        yield process


def test_a_run_is_reported_and_optimizing_saves_what_both_runs_say(emulated):
    watched = warmprefix("run", *routes(emulated.url), *python(AGENT))
    assert (watched.returncode, watched.stdout) == (0, "Fixed.\n")
    assert f"/anthropic goes to {emulated.url}\n" in watched.stderr
    assert "5 requests in 1 conversation" in watched.stderr
    assert f"of {sum(each.input_tokens for each in emulated.exchanges):,} input tokens" in watched.stderr
    assert "no marker" in watched.stderr

    optimized = warmprefix("run", "--optimize", *routes(emulated.url), *python(AGENT))
    saved = dollars("Paid", watched.stderr) - dollars("Paid", optimized.stderr)
    assert saved > 0.01
    assert dollars("--optimize would have saved", watched.stderr) == pytest.approx(saved, rel=0.05)
    assert dollars("--optimize saved", optimized.stderr) == pytest.approx(saved, rel=0.05)


def test_the_variables_old_value_is_the_upstream_even_beside_an_http_proxy(emulated, monkeypatch):
    for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, f"{emulated.url}/gateway")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert warmprefix("run", *python(AGENT)).returncode == 0
    assert {each.path for each in emulated.exchanges} == {"/gateway/v1/messages"}


def test_arguments_input_output_and_status_are_the_programs(upstream):
    program = 'printf "%s|" "$@"; cat; echo oops >&2; exit 7'
    arguments = ["--optimize", "--", "a b", "$HOME", "", "--help"]
    done = warmprefix("run", *routes(upstream.url), "--", "sh", "-c", program, "sh", *arguments, input="typed")
    assert (done.returncode, done.stdout) == (7, "--optimize|--|a b|$HOME||--help|typed")
    assert re.search(r"oops\n+warmprefix saw no model request.*ANTHROPIC_BASE_URL.*Codex", done.stderr, re.S)


def test_requests_that_failed_are_told_of(emulated):
    emulated.fail(401, "No such key.")
    done = warmprefix("run", *routes(emulated.url), *python(AGENT))
    assert (done.returncode, "1 request that failed with 401" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "kill -TERM $$"], 143),
        (["sh", "-c", "kill -INT $$"], 130),
        (["no-such"], 127),
        (["./a.js"], 126),
        (["./" + "long " * 100], 126),
    ],
)
def test_a_program_that_is_killed_or_cannot_start(upstream, command, status):
    Path("a.js").touch()
    done = warmprefix("run", *routes(upstream.url), "--", *command)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)


def test_a_python_file_after_the_separator_runs_without_the_proxy():
    Path("app.py").write_text("import os, sys; print(os.environ.get('OPENAI_BASE_URL'), sys.argv[1:])")
    assert warmprefix("run", "--", "app.py", "a").stdout == "None ['a']\n"
    assert warmprefix("run", "app.py", "--", "a").stdout == "None ['--', 'a']\n"
    assert warmprefix("run", "-m", "--", "app").stdout == "None []\n"
    refused = warmprefix("run", "--upstream", "openai=http://localhost:9", "app.py")
    assert (refused.returncode, refused.stdout, "after --" in refused.stderr) == (2, "", True)


def test_nothing_starts_where_dotenv_would_be_hidden():
    Path(".env").write_text("OPENAI_BASE_URL=http://localhost:9/secret\n")
    done = warmprefix("run", "--", "echo", "started")
    assert (done.returncode, done.stdout) == (2, "")
    assert "OPENAI_BASE_URL" in done.stderr
    assert "secret" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once_and_it_is_served_to_its_end(upstream, number, send):
    with started(WARMPREFIX, "run", *routes(upstream.url), *python(COUNTS_SIGNALS)) as process:
        assert process.stdout.readline().startswith("ready")
        send(process.pid, number)
        assert process.communicate(timeout=PATIENCE)[0] == f"caught [{number:d}] 200 end\n"
        assert process.returncode == 0


def test_ctrl_c_stops_a_script_that_would_start_another_run(upstream):
    run = [WARMPREFIX, "run", *routes(upstream.url), "--", "sh", "-c", "echo ready; exec sleep 60"]
    with started("bash", "-c", '"$@"; echo next', "bash", *run) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE)
    assert (output, "saw no model request" in errors) == ("", True)


def test_ctrl_c_is_known_though_it_comes_before_the_bystander_is_there():
    source = """
import os, signal
from warmprefix_cli.running import waiting

bystander = waiting._Bystander

def late():
    os.killpg(0, signal.SIGINT)
    os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    return bystander()

waiting._Bystander = late
print(*waiting.run_to_end(["sleep", "60"]))
"""
    with started(sys.executable, "-c", source) as process:
        assert process.communicate(timeout=PATIENCE)[0] == "130 True\n"


def test_a_low_limit_on_open_files_holds_for_the_program_alone(upstream):
    program = """
import os, resource, socket
from urllib.parse import urlsplit

print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
address = "127.0.0.1", urlsplit(os.environ["OPENAI_BASE_URL"]).port
connections = [socket.create_connection(address) for _ in range(50)]
for each in connections:
    each.sendall(b"GET /openai/models HTTP/1.1\\r\\nhost: localhost\\r\\n\\r\\n")
print({each.recv(12).decode() for each in connections})
"""
    limited = ["sh", "-c", 'ulimit -Sn 64; exec "$@"', "sh", WARMPREFIX, "run", *routes(upstream.url), *python(program)]
    assert subprocess.check_output(limited, text=True, timeout=120) == "64\n{'HTTP/1.1 200'}\n"


def test_certificates_that_cannot_be_loaded_are_named(upstream, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    done = warmprefix("run", *routes(upstream.url), "--", "true")
    assert (done.returncode, "Check SSL_CERT_FILE" in done.stderr) == (2, True)


def test_the_terminal_is_the_programs_and_ctrl_c_comes_once(upstream):
    ours, theirs = pty.openpty()
    takes_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", takes_terminal, WARMPREFIX, "run", *routes(upstream.url), *python(COUNTS_SIGNALS)]
    with started(*command, stdin=theirs) as process, os.fdopen(ours, "r+b", buffering=0) as terminal:
        os.close(theirs)
        terminal.recv = terminal.read
        read_until(terminal, b"ready True")
        terminal.write(b"\x03")
        assert b"caught [2] 200" in read_until(terminal, b"end")
        assert process.wait(PATIENCE) == 0


def test_the_report_and_the_metrics_agree_with_the_provider_and_with_explain(emulated):
    with serving(emulated.url, "--optimize", "--log", "log.jsonl") as process:
        environment = os.environ | {"ANTHROPIC_BASE_URL": f"{process.url}/anthropic"}
        subprocess.run(python(AGENT)[1:], env=environment, check=True, timeout=PATIENCE)
        with httpx2.Client(base_url=process.url, trust_env=False) as client:
            until(lambda: len(client.get("/report.json").json()["requests"]) == 5)
            report, metrics, page = (client.get(path) for path in ("/report.json", "/metrics", "/"))

    live, explained = report.json(), json.loads(warmprefix("explain", "--json", "log.jsonl").stdout)
    assert live.keys() >= explained.keys()
    assert live["cost"] == pytest.approx(explained["cost"])
    assert live["input_tokens"] == sum(each.input_tokens for each in emulated.exchanges)
    assert live["cached_input_tokens"] == sum(each.cached_tokens for each in emulated.exchanges) > 0
    values = [sample.value for family in text_string_to_metric_families(metrics.text) for sample in family.samples]
    assert {live["input_tokens"], live["cached_input_tokens"]} <= set(values)
    assert "Rule 1" not in report.text + metrics.text + page.text + Path("log.jsonl").read_text()


@pytest.mark.parametrize("signals", [1, 2])
def test_sigterm_finishes_the_open_streams_and_a_second_one_cuts_them(upstream, signals):
    may_end = threading.Event()

    def answer(connection):
        connection.sendall(STREAM_HEAD + chunk(FIRST_EVENT))
        may_end.wait(PATIENCE)
        connection.sendall(chunk(b"data: last\n\n") + chunk(b""))

    def refuses_connections():
        try:
            connect(process.url, "/healthz", method="GET").close()
        except ConnectionError:
            return True

    upstream.answer = answer
    content = json.dumps(question(stream=True)).encode()
    with serving(upstream.url, "--log", "log.jsonl") as process:
        with connect(process.url, "/anthropic/v1/messages?key=secret", content=content) as stream:
            read_until(stream, FIRST_EVENT)
            process.terminate()
            until(refuses_connections)
            if signals == 1:
                may_end.set()
                read_until(stream, b"last\n\n\r\n0\r\n\r\n")
            else:
                process.terminate()
                assert not stream.recv(100).strip()
        output = "".join(process.communicate(timeout=PATIENCE))

    assert process.returncode == 0
    assert not re.search("secret|Traceback", output)
    assert len(Path("log.jsonl").read_text().splitlines()) == 1


def test_a_made_up_token_is_printed_and_the_users_own_is_not(upstream, monkeypatch):
    def page_line():
        with serving(upstream.url, "--bodies") as process:
            process.terminate()
            return re.search("the live page is at (.*)", process.communicate(timeout=PATIENCE)[1])[1]

    assert re.search(r"\?token=\w{32}$", page_line())
    monkeypatch.setenv("WARMPREFIX_TOKEN", "sesame")
    assert "sesame" not in page_line()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--upstream", "local=localhost:8080"], "not an http or https URL"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--log", "."], "Cannot write the log"),
        ([], "is in use"),
    ],
)
def test_serve_refuses_bad_input(upstream, options, message):
    done = warmprefix("serve", "--port", str(upstream.server_address[1]), *routes(upstream.url), *options)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
