import json
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from support import ANTHROPIC, MODELS, TRACES
from warmprefix.toolkit import find_adapter
from warmprefix_cli.main import app
from warmprefix_cli.replaying import play
from warmprefix_cli.traces import SAMPLE, read_trace

USER, ASSISTANT = {"role": "user", "content": "Héllo 你好"}, {"role": "assistant", "content": "Hi."}


def replay(*arguments, **keywords):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], **keywords)


def test_the_default_run_says_that_it_is_emulated():
    result = replay()
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ("emulator", "top", "system", "notes", "prefix_changed", "cold"))


@pytest.mark.parametrize("model", MODELS[:3])
def test_json_compares_the_layouts(model):
    layouts = json.loads(replay("--model", model, "--json").stdout)["layouts"]
    reads = [layouts[name]["cached_input_tokens"] for name in ("top", "system", "notes")]
    assert reads[0] <= reads[1] < reads[2] < layouts["notes"]["input_tokens"]
    assert [layout["undeclared_breaks"] for layout in layouts.values()] == [0, 0, 0]
    assert [layout["declared_breaks"] for layout in layouts.values()] == [11, 11, 0]


@pytest.mark.parametrize("model", MODELS)
def test_a_server_gets_a_dummy_key_and_its_figures_are_shown(emulator, monkeypatch, model):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "users-own")
    with emulator.serve() as url:
        report = json.loads(replay("--model", model, "--base-url", url, "--json").stdout)
    assert not report["emulated"]
    assert sum(x["input_tokens"] for x in report["layouts"].values()) == sum(e.input_tokens for e in emulator.exchanges)
    assert not any("users-own" in str(dict(exchange.headers)) for exchange in emulator.exchanges)


@pytest.mark.parametrize(("answer", "requests"), [("n\n", 0), ("", 0), ("y\n", 36)])
def test_live_shows_the_tokens_and_asks(emulator, monkeypatch, answer, requests):
    with emulator.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        result = replay("--live", input=answer)
    assert "36 requests with about" in result.stderr
    assert len(emulator.exchanges) == requests


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bare_list_with_odd_turns(tmp_path, encoding):
    call = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{"}}]}
    answer, system = {"role": "tool", "tool_call_id": "a", "content": None}, {"role": "system", "content": "S"}
    messages = [system, ASSISTANT, USER, call, answer, call, USER, system, ASSISTANT, USER, call]
    (tmp_path / "t.json").write_text(json.dumps(messages, ensure_ascii=False, indent=1), encoding, newline="\r\n")
    for model in MODELS:
        notes = json.loads(replay(tmp_path / "t.json", "--json", "--model", model).stdout)["layouts"]["notes"]
        assert (len(notes["requests"]), notes["undeclared_breaks"]) == (5, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "nests too deeply"),
        ('{"messages": 3}', '"messages" is not a list'),
        (json.dumps([USER]), "no assistant message"),
        (json.dumps([USER, {"role": "tool", "tool_call_id": "\x1b[2J", "content": ""}]), "Message 1"),
        (json.dumps({"messages": [USER, ASSISTANT], "tools": [{}]}), "Fix the tool"),
    ],
    ids=range(6),
)
def test_a_broken_trace_is_named(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    result = replay(SAMPLE, tmp_path / "t.json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert ("t.json" in result.stderr, message in result.stderr, "\x1b" in result.stderr) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "nope:x"], "Installed: anthropic"),
        (["--live", "--base-url", "http://127.0.0.1:1"], "Give one of them"),
        (["--base-url", "localhost"], "is not a URL"),
        (["no-such.json"], "Check the path"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    result = replay(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


def full_reads(emulator, model, path):
    """For each request whose forerunner reached the minimum: whether it read all that rounding allows."""
    run = play(read_trace(path), "notes", model, emulator.client(model), prompt_cache={"gemini_strategy": "implicit"})
    assert not emulator.refusals
    assert not any(event.type in ("ctx.prefix.break", "cache.fallback") for event in run.events)
    provider, _, name = model.partition(":")
    minimum, step = find_adapter(provider)(name).profile.min_cache_tokens, 128 if name == "gpt-4.1" else 1
    pairs = [pair for pair in pairwise(emulator.exchanges) if pair[0].input_tokens >= minimum]
    return [now.cached_tokens >= before.input_tokens // step * step for before, now in pairs]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("path", [SAMPLE, *TRACES], ids=lambda path: path.stem)
def test_each_request_reads_all_of_the_one_before(emulator, model, path):
    reads = full_reads(emulator, model, path)
    assert all(reads)
    assert reads or model != ANTHROPIC
