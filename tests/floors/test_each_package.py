"""A quick use of each dependency. It goes over loopback HTTP, since old SDKs cannot take the emulator's transport."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
import redis
from pydantic import BaseModel

from manual import reader_environment
from servers import postgres_server, redis_server
from support import MODELS, RULES, TOOLS, calling, results
from warmprefix import Conversation, File, Layer, StorageError
from warmprefix_record import Recorder
from warmprefix_redis import share
from warmprefix_skills import Bundle, install_skills
from warmprefix_sql import Store
from warmprefix_testing import Turn, assert_prefix_stable

each_model = pytest.mark.parametrize("model", [*MODELS, "bedrock:global.anthropic.claude-opus-5-5"])


@pytest.fixture(autouse=True)
def offline(emulator, tmp_path, monkeypatch):
    with reader_environment(emulator, tmp_path, monkeypatch):
        yield
    assert not emulator.refusals


def start(model, **arguments):
    return Conversation(model, layers=[Layer(id="rules", render=RULES)], tools=TOOLS, **arguments)


def command(*arguments):
    program = "from warmprefix_cli.main import app; app()"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_model
def test_a_tool_loop_stays_cached_through_a_restart(emulator, model):
    emulator.script(calling("grep", "read"), "Found.", "Again.")
    chat = start(model, journal="run.jsonl")
    reply = chat.send(["Find it", File(media_type="image/png", data=b"\x89PNG")])
    assert [call.name for call in reply.tool_calls] == ["grep", "read"]
    assert chat.send(results(chat)).text == "Found."
    chat.close()

    chat = start(model, journal="run.jsonl")
    reply = chat.send("Once more")
    chat.close()
    assert (reply.text, reply.verdict) == ("Again.", "hit")
    assert_prefix_stable(chat)


@each_model
def test_streams(emulator, model):
    emulator.script(calling(), "Found it.")
    chat = start(model)
    with chat.stream("Find it") as stream:
        assert [call.name for call in stream.reply.tool_calls] == ["grep"]
    with chat.stream(results(chat)) as stream:
        assert "".join(stream) == "Found it."
    assert stream.reply.usage.cached_input_tokens > 0


@each_model
def test_async_calls_and_streams(emulator, model):
    emulator.script(calling(), "Found it.")
    chat = start(model)

    async def main():
        await chat.asend("Find it")
        async with chat.astream(results(chat)) as stream:
            return "".join([text async for text in stream])

    assert asyncio.run(main()) == "Found it."


@each_model
def test_prewarming_and_side_questions(model):
    chat = start(model)
    chat.prewarm()
    assert chat.ask("What is rule 3?").usage.cached_input_tokens > 0


@each_model
def test_function_tools_stream_events_and_output(emulator, model):
    class Total(BaseModel):
        value: int

    def add(left: int, right: int = 1) -> int:
        """Adds two numbers."""
        return left + right

    emulator.script(Turn(tool_calls=[("add", {"left": 2})]), '{"value": 3}')
    chat = Conversation(model, tools=[add], output=Total)
    with chat.stream("Add one to two") as stream:
        [call] = [event.call for event in stream.events() if event.type == "tool_call"]
    result = chat.run_tool(call)
    assert result.text == "3"
    assert chat.send(result).parsed == Total(value=3)


def test_configuration_rules_and_skills_are_read_from_files():
    Path("config.yaml").write_text("layers: [{id: tone, text: Be brief.}]")
    Path("AGENTS.md").write_text("Follow @style.md and not `@other.md`.")
    Path("style.md").write_text("Use tabs.")
    Path("other.md").write_text("Use spaces.")
    body = str(Conversation(MODELS[0], config="config.yaml", plugins=["layers"]).preview("Hi"))
    assert [text in body for text in ("Be brief.", "Use tabs.", "Use spaces.")] == [True, True, False]

    Path("pdf").mkdir()
    Path("pdf/SKILL.md").write_text("---\ndescription: Fill in forms.\n---\nUse the script.")
    assert install_skills([Bundle.from_folder("pdf")], ".", "claude") == {"pdf": "written"}


def test_a_whole_process_is_watched():
    program = """
import warmprefix_record
warmprefix_record.watch_all("requests.jsonl")
import anthropic, boto3, openai
from google import genai

messages = [dict(role="user", content="Hi")]
anthropic.Anthropic().messages.create(model="claude-opus-5-5", max_tokens=9, messages=messages)
openai.OpenAI().chat.completions.create(model="gpt-4.1", messages=messages)
with genai.Client() as client:
    client.models.generate_content(model="gemini-3.8-flash", contents="Hi")
messages = [dict(role="user", content=[dict(text="Hi")])]
list(boto3.client("bedrock-runtime").converse_stream(modelId="amazon.nova-lite-v1:0", messages=messages)["stream"])
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(Path("requests.jsonl").read_text().splitlines()) == 4


def test_a_program_runs_behind_the_proxy():
    program = """
import os, urllib.request
import anthropic

messages = [dict(role="user", content="Hi")]
with anthropic.Anthropic().messages.stream(model="claude-opus-5-5", max_tokens=9, messages=messages) as stream:
    stream.until_done()
proxy = os.environ["ANTHROPIC_BASE_URL"].removesuffix("/anthropic")
for path in ("/", "/metrics"):
    print(urllib.request.urlopen(proxy + path).read().decode())
"""
    printed = command("run", "--optimize", "--", sys.executable, "-c", program)
    assert "Latest miss" in printed
    assert "warmprefix_requests_total 1.0" in printed


def test_a_prefix_is_claimed_in_redis(caplog):
    with redis_server() as server, redis.Redis.from_url(server.url) as client:
        share(server.url)
        start(MODELS[0]).send("Hi")
        assert client.keys("warmprefix:*")
        assert not caplog.records


def resume_and_erase(store):
    for text in ("One", "Two"):
        with start(MODELS[0], journal=store.journal("chat")) as chat:
            verdict = chat.send(text).verdict
    assert (verdict, store.delete(*store.keys()), store.keys()) == ("hit", 1, [])


def test_a_conversation_is_kept_in_sqlite():
    with Store("sqlite:///chats.db") as store:
        resume_and_erase(store)


def test_a_conversation_is_kept_in_postgresql_and_a_freeze_is_noticed(monkeypatch):
    with postgres_server() as server, Store(server.url + "?connect_timeout=2") as store:
        resume_and_erase(store)
        monkeypatch.setattr("warmprefix_sql._psycopg.SILENT_SECONDS", 0.5)
        server.freeze()
        with pytest.raises(StorageError):
            store.keys()


def test_the_command_explains_a_log(tmp_path):
    for model in MODELS:
        chat = start(model, plugins=[Recorder("events.jsonl")])
        chat.send("One")
        chat.send("Two")
    report = json.loads(command("explain", "events.jsonl", "--json", "--html", "report.html"))
    assert report["breaks"] == []
    assert "$" in command("explain", "events.jsonl")
    assert (tmp_path / "report.html").exists()


def test_the_command_shows_its_help_and_layers():
    assert "explain" in command("--help")
    assert "--json" in command("explain", "--help")
    assert "otel" in command("plugins")
    assert command("layers", "--no-text")
