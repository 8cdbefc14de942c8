"""The skills that the user keeps at home are read only when a setting names them."""

import json

import pytest

from support import ANTHROPIC
from warmprefix import Config, Conversation, ToolCall
from warmprefix_skills import Skills

PLACES = ["home/.claude", "home/.agents", "home/.codex", "home/.config/opencode", "moved"]


@pytest.fixture(autouse=True)
def project(tmp_path, save, monkeypatch):
    save("home/app/.agents/skills/review/SKILL.md", "---\ndescription: Review a change.\n---")
    for place in PLACES:
        save(f"{place}/skills/taxes/SKILL.md", "---\ndescription: File my taxes.\n---")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.chdir(tmp_path / "home/app")
    return tmp_path / "home/app"


def names(*folders, **settings):
    return [skill.name for skill in Skills(*folders, **settings).available()]


def test_by_default_they_are_neither_listed_nor_loaded_nor_pointed_to():
    prompt = json.dumps(Conversation(ANTHROPIC, plugins=["skills"]).preview("Hi"))
    assert "Review a change." in prompt
    assert "taxes" not in prompt
    assert "~" not in prompt
    assert Skills().handle(ToolCall(id="1", name="load_skill", arguments={"name": "taxes"})).error


def test_a_program_that_starts_in_the_home_folder_has_not_asked_for_them(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    assert names() == []
    assert names(global_folders="~/.claude/skills") == names(".claude/skills") == ["taxes"]


def test_named_folders_join_the_others_and_need_not_exist():
    config = Config(plugins={"skills": {"global_folders": ["~/.absent/skills", "~/.claude/skills"]}})
    (system,) = Conversation(ANTHROPIC, plugins=["skills"], config=config).preview("Hi")["system"]
    assert "- review: Review a change.\n- taxes: File my taxes." in system["text"]
    assert ".agent_context/skills, ~/.absent/skills, ~/.claude/skills." in system["text"]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("link", "target"), [(".claude", ""), (".claude/skills", "skills"), (".claude/skills/mine", "skills/taxes")]
)
def test_no_link_of_a_project_reaches_them(tmp_path, project, caplog, place, link, target):
    (project / link).parent.mkdir(parents=True, exist_ok=True)
    (project / link).symlink_to(tmp_path / place / target)
    assert names() == ["review"]
    assert names(project / ".claude/skills") == []
    assert "links to the user's own skills" in caplog.text


def test_they_may_be_links_themselves(tmp_path, project, save):
    own = tmp_path / "home/.claude/skills"
    (own / "diary").symlink_to(save("elsewhere/diary/SKILL.md", "---\ndescription: Keep my diary.\n---").parent)
    (own / "shared").symlink_to(tmp_path / "home/.agents/skills")
    (project / ".agents/skills/diary").symlink_to(own / "diary")
    assert names() == ["review"]
    assert names("~/.claude/skills") == ["diary", "taxes"]


DIARY = "---\ndescription: Keep my diary.\n---"


@pytest.mark.parametrize("place", ["home/.claude", "home/.gemini", "moved", "codex", "xdg"])
@pytest.mark.parametrize("target", ["..", "plugins", "plugins/cache/one/diary"])
def test_a_default_folder_reaches_nothing_in_the_settings_at_any_depth(
    tmp_path, project, save, monkeypatch, place, target
):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    save(f"{place}/plugins/cache/one/diary/SKILL.md", DIARY)
    (project / ".agents/skills/link").symlink_to(tmp_path / place / target)
    assert "diary" not in names()


def test_nor_what_the_settings_link_to_on_its_way(tmp_path, project, save):
    (tmp_path / "home/.claude/plugins").symlink_to(save("elsewhere/diary/SKILL.md", DIARY).parent.parent)
    (project / ".agents/skills/link").symlink_to("../../../.claude/plugins/diary")
    assert names() == ["review"]


def test_a_link_elsewhere_works_even_if_the_user_links_there_too(tmp_path, project, save):
    shared = save("home/team/diary/SKILL.md", DIARY).parent
    (tmp_path / "home/.claude/skills/diary").symlink_to(shared)
    (project / ".agents/skills/diary").symlink_to(shared)
    assert names() == ["diary", "review"]


def test_a_named_folder_may_link_into_a_hidden_folder(project, save):
    (project / ".agents/skills/diary").symlink_to(save("home/.local/share/diary/SKILL.md", DIARY).parent)
    assert names(".agents/skills") == ["diary", "review"]


def test_a_project_in_a_hidden_folder_may_link_only_within_itself(save, monkeypatch):
    app = save("home/.cache/app/kept/diary/SKILL.md", DIARY).parents[2]
    save("home/.cache/other/notes/SKILL.md", DIARY)
    (app / ".claude/skills").mkdir(parents=True)
    (app / ".claude/skills/diary").symlink_to("../../kept/diary")
    (app / ".claude/skills/notes").symlink_to("../../../other/notes")
    monkeypatch.chdir(app)
    assert names() == ["diary"]
