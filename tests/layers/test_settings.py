"""The settings under `plugins.layers`, which apply when the plugin is loaded by name."""

import json

import pytest

from warmprefix import Config, ConfigError, Conversation
from warmprefix_layers import StandardLayers, Texts

YAML = """\
context:
  plugins:
    layers:
      folder: app
      soul: MEMORY.md
      global_rules: []
      git_timeout: 5
      on_change: {soul: rebuild}
      texts: {identity_chat: Tu es bibliothécaire., conventions: ""}
"""
TOML = """\
[context.plugins.layers]
folder = "app"
soul = "MEMORY.md"
global_rules = []
git_timeout = 5
on_change.soul = "rebuild"
texts = {identity_chat = "Tu es bibliothécaire.", conventions = ""}
"""


@pytest.fixture(autouse=True)
def files(project, home):
    (project / "app").mkdir()
    (project / "app/MEMORY.md").write_text("Likes tea.")
    (home / ".claude").mkdir()
    (home / ".claude/CLAUDE.md").write_text("A private rule.")


@pytest.mark.parametrize(("name", "text"), [("app.yaml", YAML), ("app.toml", TOML)], ids=["yaml", "toml"])
def test_a_file_gives_what_the_keywords_give(open_chat, project, name, text):
    (project / name).write_text(text, encoding="utf-8")
    texts = Texts(identity_chat="Tu es bibliothécaire.", conventions="")
    plugin = StandardLayers(folder="app", soul="MEMORY.md", global_rules=[], texts=texts)
    chat = open_chat(config=Config.from_file(name))
    assert chat.preview("Hi") == open_chat(plugin).preview("Hi")

    chat.send("Hi")
    (project / "app/MEMORY.md").write_text("Likes coffee.")
    assert "Likes coffee." in json.dumps(chat.preview("Hi")["system"])


def test_what_is_not_given_keeps_its_default(open_chat):
    default = open_chat(StandardLayers()).preview("Hi")
    assert "A private rule." not in json.dumps(default)
    for plugins in ({}, {"layers": {}}, {"layers": {"git_timeout": 5}}, {"other": {"soul": "app/MEMORY.md"}}):
        assert open_chat(config=Config(plugins=plugins)).preview("Hi") == default


def test_an_object_keeps_its_own_settings(open_chat):
    config = Config(plugins={"layers": {"soul": "app/MEMORY.md"}})
    assert "Likes tea." not in json.dumps(open_chat(StandardLayers(), config=config).preview("Hi"))


def test_a_conversation_goes_on_when_the_settings_are_passed_again(open_chat, emulator):
    config = Config(plugins={"layers": {"global_rules": [], "soul": "app/MEMORY.md"}})
    chat = open_chat(config=config)
    chat.send("Hi")
    assert "MEMORY.md" not in chat.dumps()
    again = Conversation.loads(chat.dumps(), plugins=["layers"], config=config, client=emulator.client(chat.model))
    assert again.preview("Go on") == chat.preview("Go on")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sole": "MEMORY.md"}, r"plugins\.layers\.sole: unknown key"),
        ({"texts": {"guardrial": ""}}, r"plugins\.layers\.texts\.guardrial"),
        ({"global_rules": None}, r"plugins\.layers\.global_rules: .* list"),
        ({"global_rules": "RULES.md"}, r"plugins\.layers\.global_rules: .* list"),
        ({"on_change": {"soul": "rebiuld"}}, r"plugins\.layers\.on_change\.soul"),
        ({"on_change": {"sole": "note"}}, "unknown layer 'sole'"),
        ({"git_timeout": 0}, "git_timeout"),
        ({"folder": "absent"}, "no folder"),
    ],
)
def test_a_bad_setting_is_named(open_chat, settings, message):
    with pytest.raises(ConfigError, match=message):
        open_chat(config=Config(plugins={"layers": settings}))
