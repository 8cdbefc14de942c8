import os
import shutil
import time
from datetime import date

import pytest

from warmprefix_layers import Texts

DIRTY, CLEAN, UNKNOWN = Texts().dirty, Texts().clean, Texts().status_unknown


@pytest.fixture
def facts(render):
    """The lines about git."""
    return lambda **settings: render("workspace", **settings).splitlines()[2:]


@pytest.fixture
def program(tmp_path):
    def program(name, code):
        file = tmp_path / "bin" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\n{code}\n")
        file.chmod(0o755)
        return file

    return program


@pytest.fixture
def on_status(program, monkeypatch):
    """Put a git on the path that runs `code` in place of `git status`."""

    def on_status(code):
        file = program("git", f'case "$*" in *--porcelain*) {code};; esac\nexec {shutil.which("git")} "$@"')
        monkeypatch.setenv("PATH", f"{file.parent}{os.pathsep}{os.environ['PATH']}")

    return on_status


def test_outside_a_repository_there_is_only_folder_and_date(render, project, capfd):
    assert render("workspace") == f"Working folder: {project}\nToday's date: {date.today()}"
    assert capfd.readouterr() == ("", "")


def test_midnight_costs_one_note(open_chat, emulator, notes):
    chat = open_chat()
    chat.send("one")
    emulator.advance(2 * 86400)
    chat.send("two")
    assert [str(date.fromtimestamp(time.time())) in note for note in notes(chat)] == [True]
    chat.send("three")
    assert notes(chat) == []


def test_the_folder_is_fixed_when_the_conversation_opens(open_chat, project, home, monkeypatch):
    chat = open_chat()
    monkeypatch.chdir(home)
    assert str(project) in str(chat.preview("Hello"))


def test_branch_and_dirt(facts, repository, git):
    assert facts() == ["Git branch: main", CLEAN]
    git("switch", "-c", "été/缓存")
    (repository / "new.txt").write_text("untracked")
    assert facts() == ["Git branch: été/缓存", DIRTY]
    (repository / "new.txt").unlink()
    (repository / "a.txt").write_text("changed")
    git("switch", "--detach")
    assert facts() == ["Git branch: none (detached HEAD)", DIRTY]


def test_ahead_and_behind_in_a_worktree(facts, repository, git):
    git("worktree", "add", "--track", "-b", "topic", "../topic", "main")
    git("commit", "--allow-empty", "-m", "theirs")
    for n in range(2):
        git("-C", "../topic", "commit", "--allow-empty", "-m", f"ours {n}")
    expected = ["Git branch: topic", CLEAN, "Commits ahead of upstream: 2", "Commits behind upstream: 1"]
    assert facts(folder="../topic") == expected


def test_a_repository_without_commits(facts, git):
    git("init", "-b", "main")
    assert facts() == ["Git branch: main", CLEAN]


def test_quiet_without_git_or_with_a_damaged_repository(facts, repository, monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(repository))
        assert facts() == []
    (repository / ".git/HEAD").write_text("damaged")
    assert facts() == []
    assert capfd.readouterr() == ("", "")


def test_a_hooks_variables_do_not_redirect_git(facts, repository, git, monkeypatch):
    git("init", "-b", "elsewhere", "../other")
    monkeypatch.setenv("GIT_DIR", str(repository.parent / "other/.git"))
    assert facts() == ["Git branch: main", CLEAN]


def test_a_slow_status_is_given_up(facts, repository, on_status):
    on_status("exec sleep 600")
    assert facts(git_timeout=1) == ["Git branch: main", UNKNOWN]


def test_endless_output_is_cut(facts, repository, on_status):
    on_status("exec yes '? file'")
    assert facts(git_timeout=30) == ["Git branch: main", DIRTY]


def test_the_index_is_neither_locked_nor_rewritten(facts, repository):
    os.utime(repository / "a.txt", (1, 1))  # A plain `git status` would now refresh the index.
    index = (repository / ".git/index").read_bytes()
    assert facts() == ["Git branch: main", CLEAN]
    assert (repository / ".git/index").read_bytes() == index


@pytest.mark.parametrize("key", ["core.fsmonitor", "filter.x=y.clean", "filter.x=y.process"])
@pytest.mark.parametrize("place", [".", "sub"])
def test_no_program_that_the_repository_names_is_run(facts, repository, git, program, tmp_path, key, place):
    git("clone", ".", "sub")
    git("submodule", "add", "./sub")
    git("commit", "-m", "submodule")
    trace = tmp_path / "ran"
    git("-C", place, "config", key, str(program("leave-trace", f"touch {trace}; exit 1")))
    (repository / place / ".git/info/attributes").write_text("*.txt filter=x=y\n")
    os.utime(repository / place / "a.txt", (1, 1))
    assert facts() == ["Git branch: main", CLEAN]
    assert not trace.exists()
    os.system("git status >/dev/null 2>&1")
    assert trace.exists(), "The set-up is wrong: a plain git status does not run it either."
