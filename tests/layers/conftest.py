import os
import re
import shutil
import subprocess
from functools import partial

import pytest

from support import save_under
from warmprefix import Conversation, RenderContext, Text
from warmprefix_layers import StandardLayers


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reads the real user's rules or git settings."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(folder))
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def git():
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout

    return git


@pytest.fixture
def repository(project, git):
    git("init", "-b", "main")
    (project / "a.txt").write_text("a\n")
    git("add", ".")
    git("commit", "-m", "first")
    return project


@pytest.fixture
def render():
    """The text of one layer."""

    def render(id, state=None, **settings):
        layer = next(layer for layer in StandardLayers(**settings).register_layers() if layer.id == id)
        return layer.render(RenderContext("chat", "any:model", 1, state))

    return render


@pytest.fixture
def save(project):
    return partial(save_under, project)


@pytest.fixture
def break_git(save, project, monkeypatch):
    def break_git(fault):
        if fault == "hanging":
            save("../bin/git", f"#!/bin/sh\nexec {shutil.which('sleep')} 60\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(project.parent / "bin"))

    return break_git


@pytest.fixture
def shown(render):
    """The names of the files in the prompt, in order."""
    return lambda **settings: re.findall(r"^## From (.*)", render("project_rules", **settings), re.MULTILINE)


@pytest.fixture
def open_chat(emulator):
    def open_chat(plugin="layers", model="anthropic:claude-opus-5-5", **arguments):
        return Conversation(model, client=emulator.client(model), plugins=[plugin], **arguments)

    return open_chat


@pytest.fixture
def notes():
    """The notes that left with a conversation's last request."""
    return lambda chat: [part.text for part in chat.messages[-2].parts if isinstance(part, Text) and part.note]
