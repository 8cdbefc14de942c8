import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import ANTHROPIC, MODELS, RESPONSES, RULES, TOOLS, breaks, calling, reads_all, results, sent, start
from warmprefix import Config, ConfigError, Conversation, File, Layer, StorageError
from warmprefix.toolkit import reset_memory

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("model", MODELS)
def test_a_stateless_worker_sends_the_same_bytes(emulator, model):
    step = [0]
    layers = [Layer(id="rules", render=RULES)] + [
        Layer(id=f"at {priority}", priority=priority, render=lambda _: f"step {step[0]}")
        for priority in (400, 800, 900)
    ]
    options = {"max_tokens": 300} if model.startswith("anthropic") else {"temperature": 0.3}
    chat = start(emulator, model, layers=layers, mode="task", options=options)
    emulator.script(calling(), calling(), "Done.", calling())
    saved = chat.dumps()
    for step[0] in range(5):
        chat.note(f"note {step[0]}")
        assert chat.dumps().startswith(saved)
        saved = chat.dumps()
        worker = Conversation.loads(saved, layers=layers, tools=reversed(TOOLS), client=emulator.client(model))
        assert (worker.dumps(), worker.usage, worker.messages) == (saved, chat.usage, chat.messages)
        expected = worker.preview(results(worker) or "next")
        chat.send(results(chat) or "next")
        assert json.dumps(expected, sort_keys=True) == json.dumps(emulator.exchanges[-1].body, sort_keys=True)


def test_loads_keeps_the_clock_and_counts_arguments_as_changes(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="todo", priority=900, render="todo"))
    chat.send("one")
    client = emulator.client(ANTHROPIC)
    assert Conversation.loads(chat.dumps(), client=client).send("two").verdict == "hit"
    assert "now empty" not in sent(emulator)
    changed = Conversation.loads(
        chat.dumps(), client=client, layers=[Layer(id="rules", render="New.")], tools=TOOLS[:1]
    )
    assert changed.send("two").verdict == "hit"
    assert all(text in sent(emulator) for text in ("New.", "now empty", "unavailable: grep, read"))
    emulator.advance(400)
    assert Conversation.loads(chat.dumps(), client=client).send("two").verdict == "expired"


def test_loading_again_reads_what_a_fresh_process_would(emulator):
    chat = start(emulator, ANTHROPIC)
    client = emulator.client(ANTHROPIC)
    chat.send("one")
    early = chat.dumps()
    other_branch = Conversation.loads(early, client=client)
    other_branch.send("other")
    chat.send("two")
    chat.rewind()
    chat.send("three")
    texts = [early, chat.dumps(), other_branch.dumps(), early, chat.dumps()]
    seen_before = [Conversation.loads(text, client=client).preview("next") for text in texts]
    for text, body in zip(texts, seen_before, strict=True):
        reset_memory()
        assert Conversation.loads(text, client=client).preview("next") == body
    with pytest.raises(StorageError, match=f"line {len(chat.dumps().splitlines()) + 1}, is damaged"):
        Conversation.loads(chat.dumps() + "{\n")


def test_passing_the_same_set_up_again_adds_nothing():
    same = {"config": Config(prompt_cache={"anthropic_ttl": None}), "options": {"stop": ("a",)}, "tools": TOOLS}
    saved = Conversation(ANTHROPIC, **same).dumps()
    assert Conversation.loads(saved, **same).dumps() == saved


def test_no_secret_is_saved(emulator):
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    options = {
        "extra_headers": {"x-own": "SECRET"},
        "tools": [{"type": "mcp", "authorization": "SECRET", "headers": {"a": "SECRET"}}],
        "text": {"format": {"type": "json_schema", "name": "login", "schema": schema}},
        "timeout": object(),
    }
    chat = start(emulator, RESPONSES, options=options, client=emulator.client(RESPONSES, api_key="SECRET"))
    assert "SECRET" not in chat.dumps()
    assert Conversation.loads(chat.dumps()).preview("hi")["text"] == options["text"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "not a saved conversation"),
        (lambda text: '{"messages": []}', "not a saved conversation"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer format version 4"),
        (lambda text: text[:-30], "line 3, is damaged"),
        (lambda text: text.splitlines()[0], "cut short"),
        (lambda text: text + "[" * 100_000, "line 4"),
    ],
)
def test_damaged_text_is_named(emulator, damage, message):
    chat = start(emulator, ANTHROPIC)
    chat.send("hi")
    with pytest.raises(StorageError, match=message):
        Conversation.loads(damage(chat.dumps()))


@pytest.mark.parametrize("save", [lambda t: "\ufeff" + t.replace("\n", "\r\n"), str.rstrip, lambda t: t + "\n\n"])
def test_text_that_an_editor_saved(emulator, tmp_path, save):
    chat = start(emulator, ANTHROPIC)
    chat.send(["é 中文 \u2028 \r\n", File(media_type="image/png", data=b"\xff\xfe")])
    assert Conversation.loads(save(chat.dumps())).messages == chat.messages
    (tmp_path / "j").write_bytes(save(chat.dumps()).encode())
    for _ in range(2):
        with start(emulator, ANTHROPIC, journal=tmp_path / "j") as resumed:
            assert resumed.send("more").verdict == "hit"
    assert len(resumed.messages) == 6


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.jsonl")), ids=lambda path: path.stem)
def test_every_released_format_opens_whole(emulator, path):
    """These files are never regenerated: each stands for what users have stored."""
    expected = json.loads(path.with_suffix(".next.json").read_text(encoding="utf-8"))
    # This file's options have a temperature, which Anthropic's present API version refuses.
    emulator.strict = path.stem != "v1-anthropic"
    chat = Conversation.loads(path.read_text(encoding="utf-8"), client=emulator.client(expected["model"]))
    assert chat.usage.input_tokens == expected["input_tokens"]
    chat.send(results(chat))
    body = emulator.exchanges[-1].body
    if "breaks" not in expected:
        assert (body, breaks(chat)) == (expected["body"], [])
        return

    # The release that saved this file sent what the provider refuses. The break is used to drop a removed tool.
    assert breaks(chat) == [("unknown", "tools")]
    assert body["contents"][:-1] == expected["body"]["contents"][:-1]
    assert body["systemInstruction"] == expected["body"]["systemInstruction"]
    assert body["tools"][0]["functionDeclarations"] == expected["body"]["tools"][0]["functionDeclarations"][1:]
    assert "Still queued." in str(body["contents"][-1])


WORKER = """
import os, sys
from support import *
model, url, path = sys.argv[1:]
from warmprefix_cli.targets import server_client
chat = start(Emulator(), model, client=server_client(model.partition(":")[0], url), journal=path)
chat.send("go")
chat.send(results(chat))
chat.note("queued before the kill")
os._exit(9)
"""


@pytest.mark.parametrize("model", MODELS)
def test_a_new_process_extends_the_last_request(emulator, tmp_path, model):
    emulator.script(calling(), calling())
    with emulator.serve() as url:
        arguments = [sys.executable, "-c", WORKER, model, url, tmp_path / "j"]
        assert subprocess.run(arguments, cwd=Path(__file__).parent.parent).returncode == 9
    client = emulator.client(model, api_key="dummy")
    rules = Layer(id="rules", render=lambda _: "Edited while down.")
    with start(emulator, model, layers=[rules], client=client, journal=tmp_path / "j") as chat:
        assert chat.send(results(chat)).verdict == "hit"
        assert (tmp_path / "j").read_text() == chat.dumps()
    assert reads_all(emulator)
    assert all(text in sent(emulator) for text in ("Edited while down.", "queued before the kill"))


def test_a_kill_at_any_byte_loses_at_most_the_step_in_flight(emulator, tmp_path):
    path, small = tmp_path / "j", {"layers": [], "tools": [], "client": emulator.client(ANTHROPIC)}
    with Conversation(ANTHROPIC, journal=path, **small) as chat:
        chat.send("é one")
        chat.send("中 two")
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 7), len(whole) - 1]:
        path.write_bytes(whole[:size])
        steps = max(whole[: size + 1].count(b"\n") - 2, 0)
        with Conversation(ANTHROPIC, journal=path, **small) as chat:
            assert len(chat.messages) == 2 * steps
            chat.note("x")
        assert len(Conversation.loads(path.read_text()).messages) == 2 * steps


def test_a_second_writer_is_refused_until_the_first_closes(tmp_path):
    with Conversation(ANTHROPIC, journal=tmp_path / "j"), pytest.raises(StorageError, match="in use by another"):
        Conversation(ANTHROPIC, journal=tmp_path / "j")
    with pytest.raises(ConfigError):
        Conversation("nope:x", journal=tmp_path / "j")
    assert Conversation(ANTHROPIC, journal=tmp_path / "j").model == ANTHROPIC


@pytest.mark.parametrize(
    "text", ["my notes", "my notes\nmore", '{"format": "warmprefix.conversation", "version": 4}\n{"x']
)
def test_a_foreign_or_newer_file_is_refused_and_left_alone(tmp_path, text):
    (tmp_path / "j").write_text(text)
    with pytest.raises(StorageError, match=r"not a saved conversation|Upgrade warmprefix"):
        Conversation(ANTHROPIC, journal=tmp_path / "j")
    assert (tmp_path / "j").read_text() == text


def test_resuming_with_another_model_is_a_declared_break(emulator, tmp_path):
    with start(emulator, ANTHROPIC, journal=tmp_path / "j", options={"max_tokens": 9}) as chat:
        chat.send("one")
    with start(emulator, RESPONSES, journal=tmp_path / "j") as chat:
        chat.send("two")
    assert breaks(chat) == [("model", "settings")]
    assert "max_tokens" not in emulator.exchanges[-1].body


@pytest.mark.parametrize("name", ["v1-openai", "v2-openai"])
def test_an_earlier_text_keeps_its_lines_and_is_raised_once_at_its_first_change(name):
    saved = (SAVED / f"{name}.jsonl").read_text(encoding="utf-8")
    chat = Conversation.loads(saved)
    assert chat.dumps() == saved
    chat.note("Later")
    assert chat.dumps().startswith(saved + '{"version": 3}\n')
    loaded = Conversation.loads(chat.dumps())
    loaded.note("More")
    assert loaded.dumps().count('{"version": 3}') == 1


def test_a_later_version_in_mid_file_is_refused_and_left_alone(tmp_path):
    text = Conversation(ANTHROPIC).dumps() + '{"version": 4}\n{"unheard_of": 1}\n'
    (tmp_path / "j").write_text(text)
    with pytest.raises(StorageError, match="Upgrade warmprefix"):
        Conversation(ANTHROPIC, journal=tmp_path / "j")
    assert (tmp_path / "j").read_text() == text
