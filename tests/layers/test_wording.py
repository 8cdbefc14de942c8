"""The wording as it reaches the wire. After a change on purpose, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import dataclasses
import os
import re
import time
from datetime import datetime
from pathlib import Path

import pytest

from warmprefix import ConfigError, Layer
from warmprefix_layers import StandardLayers, Texts, notify, remind

SNAPSHOTS = Path(__file__).parent / "snapshots"
STATE = {
    "task": "Rate limiting for the login route: in progress.",
    "plan": "1. Add a token bucket.\n2. Test it.",
    "plan_mode": True,
    "todo": {"Read the route": "done", "Add the bucket": "in progress"},
    "retrieved": {"app/login.py": "def login(): ..."},
}


@pytest.fixture
def prompt(emulator, project, monkeypatch):
    """The first request as text, on a fixed date."""
    monkeypatch.setattr(time, "time", datetime(2030, 1, 2, 12).timestamp)

    def prompt(chat):
        chat.send("Hello")
        body = emulator.exchanges[-1].body
        blocks = [("system", body["system"]), *((m["role"], m["content"]) for m in body["messages"])]
        text = "".join(f"=== {role}\n{block['text']}\n" for role, content in blocks for block in content)
        return text.replace(str(project), "/project")

    return prompt


@pytest.fixture
def furnished(repository, home, git):
    """Something for every layer to show."""
    git("branch", "upstream")
    git("branch", "--set-upstream-to=upstream")
    git("commit", "--allow-empty", "-m", "ours")
    git("branch", "-f", "upstream", git("commit-tree", "HEAD^{tree}", "-p", "upstream", "-m", "theirs").strip())
    (repository / "AGENTS.md").write_text("Run the tests.\n")
    (repository / "MEMORY.md").write_text("The user prefers tabs.\n")
    (home / ".claude").mkdir()
    (home / ".claude/CLAUDE.md").write_text("Write in British English.\n")


def everything(open_chat, prompt, texts, mode="task"):
    layers = StandardLayers(soul="MEMORY.md", global_rules=["~/.claude/CLAUDE.md"], texts=texts)
    chat = open_chat(layers, mode=mode, state=STATE)
    remind(chat, "Ten steps are left.", texts=texts)
    notify(chat, "lint", "login.py:3: unused import", texts=texts)
    return prompt(chat)


def assert_snapshot(name, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(text, encoding="utf-8")
    assert text == (SNAPSHOTS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("mode", ["chat", "task", "subagent"])
def test_the_prompt_without_configuration(open_chat, prompt, mode):
    assert_snapshot(f"{mode}.txt", prompt(open_chat(mode=mode)))


def test_the_prompt_with_every_layer(open_chat, prompt, furnished):
    assert_snapshot("everything.txt", everything(open_chat, prompt, Texts()))


def test_the_remaining_words():
    texts = Texts()
    assert_snapshot("git.txt", f"{texts.detached}\n{texts.clean}\n{texts.status_unknown}\n")


def test_every_text_can_be_replaced(open_chat, prompt, furnished, git, monkeypatch):
    names = [field.name for field in dataclasses.fields(Texts)]
    texts = Texts(**{name: f"{{{name}}}" for name in names})  # Braces, since no text is a template.
    seen = everything(open_chat, prompt, texts, "chat") + everything(open_chat, prompt, texts, "task")
    git("add", ".")
    git("commit", "-m", "clean")
    git("switch", "--detach")
    seen += everything(open_chat, prompt, texts, "subagent")
    Path(".git/index").write_text("damaged")
    seen += everything(open_chat, prompt, texts)
    assert set(re.findall(r"{(\w+)}", seen)) == set(names)
    assert [text for text in vars(Texts()).values() if text in seen] == []


def test_an_empty_text_or_a_layer_of_the_same_id_replaces_a_layer(open_chat, prompt):
    plugin = StandardLayers(texts=Texts(conventions=""))
    text = prompt(open_chat(plugin, layers=[Layer(id="identity", priority=100, render="You are a librarian.")]))
    assert text.startswith("=== system\nYou are a librarian.\n\n# Whose")
    assert "How to work" not in text


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Texts(guardrail=None), "'guardrail' must be a string"),
        (lambda: StandardLayers(texts={"guardrail": ""}), "must be a Texts"),
        (lambda: StandardLayers(global_rules="~/AGENTS.md"), "list of files"),
        (lambda: StandardLayers(git_timeout=0), "git_timeout"),
        (lambda: StandardLayers(soul=3), "soul must be"),
        (lambda: StandardLayers(on_change="rebuild"), "dict by layer id"),
        (lambda: StandardLayers(on_change={"sole": "rebuild"}), "unknown layer 'sole'"),
        (lambda: StandardLayers(on_change={"soul": "rebiuld"}), "'rebiuld' for 'soul'"),
        (lambda: StandardLayers(on_change={"todo": "rebuild"}), "not in the prefix"),
        (lambda: StandardLayers(folder="absent").register_layers(), "no folder .*absent"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ConfigError, match=message):
        build()
