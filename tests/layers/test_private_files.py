"""What the user keeps at home, and what git ignores, stays out of the prompt."""

import json

import pytest

from warmprefix import Config
from warmprefix_layers import StandardLayers

OWN_RULES = [".claude/CLAUDE.md", ".codex/AGENTS.md", ".config/opencode/AGENTS.md"]


@pytest.fixture
def sent(open_chat):
    return lambda **settings: json.dumps(open_chat(StandardLayers(**settings)).preview("Hi"))


@pytest.fixture
def own_rules(save, home):
    for name in OWN_RULES:
        save(home / name, "Call me Captain.")


def test_the_users_rules_are_sent_only_when_named(sent, open_chat, own_rules):
    assert "Captain" not in sent()
    assert "Captain" in sent(global_rules=["~/.codex/AGENTS.md"])
    config = Config(plugins={"layers": {"global_rules": ["~/.claude/CLAUDE.md"]}})
    assert "Captain" in json.dumps(open_chat(config=config).preview("Hi"))


@pytest.mark.parametrize("target", OWN_RULES)
@pytest.mark.parametrize("link", ["AGENTS.md", "CLAUDE.md", "MEMORY.md", "TEAM.md"])
def test_no_link_of_a_project_reaches_them(sent, own_rules, project, home, caplog, link, target):
    (project / link).symlink_to(home / target)
    assert "Captain" not in sent(soul="MEMORY.md", global_rules=[project / "TEAM.md"])
    assert f"{link} is left out" in caplog.text


def test_a_named_file_may_be_outside_or_link_within_the_project(sent, save, project, home):
    (project / "MEMORY.md").symlink_to(save("notes/memory.md", "Likes tea."))
    (home / "rules.md").symlink_to(save("../dotfiles/rules.md", "Call me Captain."))
    assert "Likes tea." in sent(soul="MEMORY.md")
    assert "Captain" in sent(soul="../dotfiles/rules.md")
    assert "Captain" in sent(folder=home, global_rules=["~/rules.md"])


def test_a_home_that_is_a_repository_is_no_part_of_a_project_in_it(shown, save, own_rules, home, git):
    git("init", str(home))
    save(home / "CLAUDE.md", "Call me Captain.")
    save(home / "app/AGENTS.md", "@../.claude/CLAUDE.md @~/CLAUDE.md @style.md")
    save(home / "app/style.md", "Use spaces.")
    assert shown(folder=home / "app") == ["style.md", "AGENTS.md"]


@pytest.mark.parametrize("folder", ["home", "."])
def test_a_project_that_holds_the_home_imports_none_of_its_settings(shown, save, own_rules, tmp_path, folder):
    save(tmp_path / folder / "AGENTS.md", " ".join(f"@~/{name}" for name in OWN_RULES))
    assert shown(folder=tmp_path / folder) == ["AGENTS.md"]


@pytest.mark.parametrize("variable", ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"])
def test_settings_that_were_moved_into_the_project_are_still_the_users(shown, save, monkeypatch, variable):
    monkeypatch.setenv(variable, str(save("settings/CLAUDE.md", "Call me Captain.").parent))
    save("AGENTS.md", "@settings/CLAUDE.md")
    assert shown() == ["AGENTS.md"]


def test_a_project_may_lie_in_a_hidden_folder_of_the_home(shown, save, home):
    save(home / ".cache/app/AGENTS.md", "@style.md")
    save(home / ".cache/app/style.md", "Use spaces.")
    assert shown(folder=home / ".cache/app") == ["style.md", "AGENTS.md"]


@pytest.fixture
def mentions(save):
    save("conf/keys.yaml", "key: 1")
    save("conf/style.md", "Use spaces.")
    save("AGENTS.md", "Never show @conf/keys.yaml. Follow @conf/style.md.")


@pytest.mark.parametrize("listed_in", [".gitignore", "conf/.gitignore", ".git/info/exclude", "../home/git/ignore"])
def test_an_ignored_file_is_not_imported(shown, save, repository, mentions, caplog, listed_in):
    assert shown() == ["conf/keys.yaml", "conf/style.md", "AGENTS.md"]
    save(listed_in, "*.yaml\n")
    assert shown() == ["conf/style.md", "AGENTS.md"]
    assert "git ignores it" in caplog.text


def test_the_users_git_settings_count_where_a_variable_names_them(shown, save, repository, mentions, monkeypatch):
    settings = save("../settings", f"[core]\nexcludesFile = {save('../ignored', 'keys.*').as_posix()}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    assert shown() == ["conf/style.md", "AGENTS.md"]


def test_nor_is_it_reached_by_a_link_a_pattern_or_another_import(shown, save, repository):
    save(".gitignore", "/private/\n/?.tx[*]\n")
    (repository / "alias.md").symlink_to(save("private/keys.md", "key: 1"))
    (repository / "open").symlink_to("private")
    (repository / "CLAUDE.md").symlink_to("private/keys.md")
    save("[a].txt", "Brackets are no pattern.")
    save("?.tx*", "As a pattern, this name matches a tracked file.")
    save("more.md", "@private/keys.md")
    save("AGENTS.md", "@alias.md @open/keys.md @?.tx* @[a].txt @more.md")
    assert shown() == ["[a].txt", "more.md", "AGENTS.md"]


def test_a_tracked_file_is_not_ignored_whatever_matches_it(shown, save, repository):
    save(".gitignore", "*.txt\n")
    save("AGENTS.md", "@a.txt")
    assert shown() == ["a.txt", "AGENTS.md"]


def test_an_ignored_rules_file_is_read_by_its_name(shown, save, repository, caplog):
    save(".gitignore", "AGENTS.md\nCLAUDE.md\n")
    (repository / "CLAUDE.md").symlink_to(save("AGENTS.md", "Mine alone."))
    assert shown() == ["AGENTS.md"]
    assert not caplog.messages


@pytest.mark.parametrize("is_submodule", [False, True])
def test_a_repository_within_the_project_has_its_own_list(shown, save, repository, mentions, git, is_submodule):
    save("conf/.gitignore", "keys.yaml\n")
    git("init", "conf")
    git("-C", "conf", "add", ".")
    git("-C", "conf", "commit", "-m", "first")
    if is_submodule:
        git("submodule", "add", "./conf", "conf")
    assert shown() == ["conf/style.md", "AGENTS.md"]


def test_a_clone_in_an_ignored_folder_is_ignored(shown, save, repository, mentions, git):
    git("init", "conf")
    save(".gitignore", "conf/\n")
    assert shown() == ["AGENTS.md"]


def test_a_worktree_shares_the_repositorys_list(shown, save, repository, git):
    git("worktree", "add", "trees/one")
    save(".git/info/exclude", "trees/\nkeys.yaml\n")
    save("trees/one/keys.yaml", "key: 1")
    save("trees/one/AGENTS.md", "@keys.yaml @.git @a.txt")
    assert shown(folder="trees/one") == ["a.txt", "AGENTS.md"]


def test_a_copy_without_its_repository_keeps_its_list(shown, save, mentions, project):
    save(".gitignore", "keys.yaml\n")
    assert shown() == ["conf/style.md", "AGENTS.md"]
    assert not (project / ".git").exists()


@pytest.mark.parametrize("fault", ["missing", "damaged", "hanging"])
def test_nothing_is_imported_unless_git_answers(shown, save, repository, mentions, break_git, caplog, fault):
    if fault == "damaged":
        save(".git/index", "not an index")
    else:
        break_git(fault)
    assert shown(git_timeout=0.2) == ["AGENTS.md"]
    assert "git did not say" in caplog.text


def test_git_is_needed_only_where_something_may_be_ignored(shown, save, mentions, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert shown() == ["conf/keys.yaml", "conf/style.md", "AGENTS.md"]
    save("conf/.gitignore", "keys.yaml\n")
    assert shown() == ["AGENTS.md"]
