"""The tool that the plugin adds when asked, and the settings under `plugins.skills`."""

import asyncio
import copy
import json
import pickle

import pytest

from support import ANTHROPIC, MODELS, breaks
from warmprefix import Config, ConfigError, Conversation, Tool, ToolCall
from warmprefix_skills import Bundle, SkillError, Skills
from warmprefix_testing import Emulator, Turn


@pytest.fixture(autouse=True)
def project(tmp_path, save, monkeypatch):
    save(".claude/skills/review/SKILL.md", "---\ndescription: Review a change.\n---\nRead the diff.")
    save("mine/pdf/SKILL.md", "---\ndescription: Fill in forms.\n---\nList the fields.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
def strict():
    return Emulator()


def by_name(**settings):
    return {"plugins": ["skills"], "config": Config(plugins={"skills": settings})}


def preview(**arguments):
    return Conversation(ANTHROPIC, **arguments).preview("Hi")


def test_no_tool_is_added_unasked():
    for arguments in ({"plugins": ["skills"]}, {"plugins": [Skills("mine")]}, by_name(folders="mine")):
        assert "tools" not in preview(**arguments)


def test_asking_for_it_equals_passing_it():
    skills = Skills("mine")
    passed = preview(plugins=[skills], tools=[skills.tool])
    assert preview(plugins=[Skills("mine", offer_tool=True)]) == passed
    assert preview(plugins=[Skills("mine", offer_tool=True)], tools=[skills.tool]) == passed
    assert preview(**by_name(folders=["mine"], offer_tool=True)) == passed


def test_with_the_tool_the_list_does_not_send_the_model_to_the_files():
    assert ".claude/skills" in json.dumps(preview(**by_name()))
    assert ".claude/skills" not in json.dumps(preview(**by_name(offer_tool=True)))


@pytest.mark.parametrize("model", MODELS)
def test_run_tool_loads_a_skill_also_after_set_tools_and_a_restart(strict, model):
    given = {**by_name(folders="mine", offer_tool=True), "client": strict.client(model)}
    chat = Conversation(model, **given)
    chat.set_tools([Tool(name="grep")])
    strict.script(Turn(tool_calls=[("load_skill", {"name": "pdf"})]))
    chat.send("Fill in the form.")

    chat = Conversation.loads(chat.dumps(), **given)
    (call,) = chat.pending_calls
    chat.add(chat.run_tool(call))
    chat.send()
    assert b"List the fields." in strict.exchanges[-1].content
    assert not breaks(chat)
    assert not strict.refusals


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"name": "pdf"}, False),
        ({"name": "pdf", "self": 1, "why": "forms"}, False),
        ({}, True),
        ({"name": 3}, True),
        ({"name": "absent"}, True),
        ({"name": "pdf", "file": "absent.md"}, True),
    ],
)
def test_run_tool_gives_what_handle_gives(arguments, error):
    skills = Skills("mine", tool_name="skill")
    chat = Conversation(ANTHROPIC, plugins=[skills], tools=[skills.tool])
    call = ToolCall(id="call-1", name="skill", arguments=arguments)
    assert skills.handle(call).error is error
    assert chat.run_tool(call) == asyncio.run(chat.arun_tool(call)) == skills.handle(call)


def test_the_tool_can_be_copied_and_pickled():
    bundle = Bundle({"SKILL.md": "---\ndescription: Query.\n---\nExplain.", "run": ""}, executable=["run"], name="sql")
    tool = Skills("mine", bundles=[bundle]).tool
    for twin in (copy.deepcopy(tool), pickle.loads(pickle.dumps(tool))):
        assert twin == tool
        assert "Explain." in twin.function(name="sql").text
    assert pickle.loads(pickle.dumps(bundle)).hash == bundle.hash


def test_the_users_tool_of_that_name_replaces_it():
    def load_skill(name: str) -> str:
        """Load it my way."""
        return f"My {name}"

    chat = Conversation(ANTHROPIC, tools=[load_skill], **by_name(offer_tool=True))
    assert chat.run_tool(ToolCall(id="1", name="load_skill", arguments={"name": "review"})).text == "My review"


def test_after_a_restart_the_tool_serves_the_new_plugins_skills(strict, bundle):
    client = strict.client(ANTHROPIC)
    chat = Conversation(ANTHROPIC, plugins=[Skills(bundles=[bundle(body="Old way.")], offer_tool=True)], client=client)
    chat.send("Hi")
    updated = Skills(bundles=[bundle(body="New way.")], offer_tool=True)
    chat = Conversation.loads(chat.dumps(), plugins=[updated], client=client)
    assert chat.run_tool(ToolCall(id="1", name="load_skill", arguments={"name": "pdf"})).text.endswith("New way.")


def test_settings_give_what_the_keywords_give():
    settings = {
        "folders": ["mine", ".claude/skills"],
        "active": "pdf",
        "on_change": "rebuild",
        "offer_tool": True,
        "tool_name": "skill",
        "texts": {"list_item": "* {name}"},
    }
    body = preview(**by_name(**settings))
    assert body == preview(plugins=[Skills(**settings)])
    assert "* pdf\n* review" in body["system"][0]["text"]


def test_an_empty_list_of_folders_reads_none():
    assert preview(**by_name(folders=[])) == preview()


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"folder": "mine"}, ConfigError, r"plugins\.skills\.folder: unknown key"),
        ({"folders": None}, ConfigError, r"plugins\.skills\.folders: .* list"),
        ({"offer_tool": "maybe"}, ConfigError, r"plugins\.skills\.offer_tool"),
        ({"tool_name": ""}, ConfigError, r"plugins\.skills\.tool_name"),
        ({"on_change": "rebiuld"}, SkillError, "'rebiuld'"),
        ({"folders": "absent"}, SkillError, "absent does not exist"),
    ],
)
def test_a_bad_setting_is_named(settings, error, message):
    with pytest.raises(error, match=message):
        preview(**by_name(**settings))
