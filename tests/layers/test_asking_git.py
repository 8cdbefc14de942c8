"""Git is asked seldom and only about the project, and a turn without its answer revokes nothing."""

import json
import subprocess

import pytest

from warmprefix_layers import StandardLayers, Texts, _answers


@pytest.fixture
def calls(monkeypatch):
    calls, start = [], subprocess.Popen

    def noting(command, **options):
        calls.append(command)
        return start(command, **options)

    monkeypatch.setattr(subprocess, "Popen", noting)
    return calls


@pytest.mark.parametrize("fault", ["missing", "hanging"])
@pytest.mark.parametrize("folder", [".", "src"])
def test_each_file_keeps_its_last_answer(shown, save, repository, break_git, caplog, fault, folder):
    for name in ("safety.md", "keys.md", "src/main.py"):
        save(name, f"Text of {name}")
    save(".gitignore", "keys.md\n")
    save("AGENTS.md", "@new.md @safety.md @keys.md")
    assert shown(folder=folder) == ["safety.md", "AGENTS.md"]

    save("new.md", "Never asked about.")
    break_git(fault)
    assert shown(folder=folder, git_timeout=0.1) == ["safety.md", "AGENTS.md"]
    (warning,) = [message for message in caplog.messages if "git did not say" in message]
    assert "@new.md" in warning


def test_only_so_many_answers_are_kept(shown, save, repository, break_git, monkeypatch):
    monkeypatch.setattr(_answers, "MAX_PATHS", 2)
    for name in "abc":
        save(f"{name}.md", name)
        save("AGENTS.md", f"@{name}.md")
        shown()
    break_git("missing")
    save("AGENTS.md", "@a.md @b.md @c.md")
    assert shown() == ["b.md", "c.md", "AGENTS.md"]


def test_one_call_answers_for_a_files_imports_and_later_for_all(shown, save, repository, calls):
    for number in range(20):
        save(f"{number}.md", f"@{number}-more.md")
        save(f"{number}-more.md", f"Rule {number}")
    save("AGENTS.md", " ".join(f"@{number}.md" for number in range(20)))
    assert len(shown()) == 41
    assert len(calls) == 21
    calls.clear()
    assert len(shown()) == 41
    assert len(calls) == 1


def test_more_names_than_one_call_can_take(shown, save, repository):
    names = [f"{number:0>200}.md" for number in range(400)]
    for name in names:
        save(name, name)
    save(".gitignore", names[-1])
    save("AGENTS.md", " ".join(f"@{name}" for name in names))
    assert shown() == [*names[:-1], "AGENTS.md"]


def test_a_repository_above_the_project_is_not_consulted(shown, render, save, home, git):
    git("init", str(home))
    save(home / ".gitignore", "*\n")
    save(home / "app/AGENTS.md", "@style.md")
    save(home / "app/style.md", "Use spaces.")
    assert shown(folder=home / "app") == ["style.md", "AGENTS.md"]
    assert Texts().branch not in render("workspace", folder=home / "app")


@pytest.fixture
def tenant(save, repository):
    save("CLAUDE.md", "The operator's notes.")
    save("data/acme/style.md", "Use spaces.")
    save("data/acme/keys.md", "key: 1")
    save("data/acme/.gitignore", "keys.md\n")
    return save("data/acme/AGENTS.md", "@style.md @keys.md @../../a.txt").parent


@pytest.mark.parametrize("pattern", ["data/", "/data/*", "acme"])
def test_an_ignored_folder_is_a_project_of_its_own(shown, save, tenant, pattern):
    save(".gitignore", pattern)
    assert shown(folder=tenant) == ["style.md", "AGENTS.md"]


def test_an_empty_or_tracked_folder_is_part_of_its_repository(shown, save, repository, tenant, git):
    (repository / "empty").mkdir()
    save(".gitignore", "data/")
    git("add", "--force", "data/acme/AGENTS.md")
    assert shown(folder="empty") == ["CLAUDE.md"]
    assert "CLAUDE.md" in shown(folder=tenant)


def test_a_folder_that_git_never_spoke_of_gets_no_rules_from_above(shown, tenant, break_git, caplog):
    break_git("missing")
    assert shown(folder=tenant) == ["AGENTS.md"]
    assert "The repository around" in caplog.text


def test_starting_in_the_home_folder_does_not_ask_for_its_rules(open_chat, save, home, monkeypatch):
    def sent(**settings):
        return json.dumps(open_chat(StandardLayers(**settings)).preview("Hi"))

    save(home / "CLAUDE.md", "Call me Captain.")
    monkeypatch.chdir(home)
    assert "Captain" not in sent()
    assert "Captain" in sent(global_rules=["~/CLAUDE.md"])
    assert "Captain" in sent(folder="~")
