"""A change of effort, of a stable system layer or of the deferred tools keeps the cache where the API can append it."""

import json

import pytest

from drives import every_drive
from support import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    EVERY_API,
    GEMINI,
    RESPONSES,
    TOOLS,
    breaks,
    calling,
    events,
    reads_all,
    requests,
    results,
    sent,
    start,
)
from warmprefix import Config, ConfigError, Conversation, Layer, Tool
from warmprefix_testing import Turn

GPT_6 = "openai:gpt-6-sol"
appending_models = pytest.mark.parametrize("model", [ANTHROPIC, GPT_6])


def effort(model, level):
    return {"output_config" if model.startswith("anthropic") else "reasoning": {"effort": level}}


def history(emulator):
    body = requests(emulator)[-1].body
    return body.get("messages") or body.get("input") or body["contents"]


def efforts(emulator):
    return [exchange.effort for exchange in requests(emulator) if exchange.status == 200]


@appending_models
@every_drive
def test_an_effort_takes_effect_on_that_very_reply_and_keeps_the_cache(emulator, model, drive):
    emulator.respond = lambda _: calling()
    chat = start(emulator, model, options=effort(model, "high"))
    chat.send("one")
    for level, text in [("low", []), ("low", []), (None, ["two"]), ("medium", ["three"]), (None, [])]:
        drive(chat, [*results(chat), *text], options=effort(model, level) if level else None)
        assert reads_all(emulator)
    assert efforts(emulator) == ["high", "low", "low", "high", "medium", "high"]
    assert not breaks(chat)


@appending_models
def test_an_effort_goes_with_no_input_with_an_ask_and_in_extra_body(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    chat.ask("aside", options=effort(model, "medium"))
    chat.send(options={"extra_body": effort(model, "low")})
    assert efforts(emulator) == [None, "medium", "low"]
    assert reads_all(emulator, -2, 0)
    assert reads_all(emulator, -1, 0)


@appending_models
def test_returning_to_an_unknown_default_is_a_declared_break(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    chat.send("two", options=effort(model, "low"))
    chat.send("three")
    assert efforts(emulator) == [None, "low", None]
    assert breaks(chat) == [("settings", "messages")]


@appending_models
def test_returning_to_a_known_default_is_none(emulator, model):
    chat = start(emulator, model, config=Config(models={model: {"default_effort": "medium"}}))
    for options in (None, effort(model, "low"), None):
        chat.send("go", options=options)
    assert efforts(emulator) == [None, "low", "medium"]
    assert not breaks(chat)


@appending_models
@pytest.mark.parametrize("edit", ["compact", "rewind", "fork", "prewarm"])
def test_an_effort_is_told_again_once_its_message_is_gone(emulator, model, edit):
    client = emulator.client(model)
    chat = start(emulator, model, options=effort(model, "high"))
    chat.send("one")
    chat = Conversation.loads(chat.dumps(), client=client, options=effort(model, "low"))
    chat.send("two")
    assert reads_all(emulator)
    if edit == "fork":
        chat = chat.fork(at=2)
    else:
        getattr(chat, edit)(**{"keep": 0} if edit == "compact" else {})
    chat.send("three")
    assert efforts(emulator)[-1] == "low"
    assert requests(emulator)[-1].cached_tokens > 4000
    assert {reason for reason, _ in breaks(chat)} <= {"compact"}


@pytest.mark.parametrize(
    ("model", "refused", "words"),
    [
        (ANTHROPIC, {"role": "system", "output_config": ...}, "requires a model that supports per-turn effort"),
        (ANTHROPIC, {"role": "system", "output_config": ...}, "invalid beta flag"),
        (GPT_6, {"type": "configuration_update"}, "The 'configuration_update' item type is not supported."),
    ],
)
@every_drive
def test_a_refused_effort_goes_in_the_request_itself(emulator, model, refused, words, drive):
    chat, other = (start(emulator, model, options=effort(model, "high")) for _ in range(2))
    other.send("one")
    other.send("two", options=effort(model, "medium"))
    emulator.refuse(refused, words)
    for level in ("high", "low", "medium"):
        drive(chat, "go", options=effort(model, level))
    other.send("three", options=effort(model, "medium"))
    assert efforts(emulator)[2:] == ["high", "low", "medium", "medium"]
    assert len(events(chat, "cache.fallback")) == 1
    assert all(event.declared for each in (chat, other) for event in events(each, "ctx.prefix.break"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("anthropic:claude-opus-4-8", {}),
        ("anthropic:claude-opus-5", {"thinking": {"type": "disabled"}}),
        (RESPONSES, {}),
        (GPT_6, {"truncation": "auto"}),
    ],
)
def test_elsewhere_an_effort_is_a_declared_break(emulator, model, options):
    chat = start(emulator, model, options=options)
    chat.send("one", options=effort(model, "high"))
    chat.send("two", options=effort(model, "low"))
    assert efforts(emulator) == ["high", "low"]
    assert breaks(chat) == [("settings", "settings")]
    assert not emulator.refusals


def with_changing_layers(emulator, model):
    texts = {"policy": "POLICY-1", "brief": "BRIEF-1", "status": "STATUS-1"}
    places = {"policy": {"priority": 500}, "brief": {"priority": 500, "role": "user"}, "status": {"priority": 900}}
    layers = [Layer(id=id, render=lambda _, id=id: texts[id], **place) for id, place in places.items()]
    return start(emulator, model, *layers), texts


def role_of(emulator, text):
    [item] = (item for item in history(emulator) if text in json.dumps(item))
    return item.get("role", "tool")


@pytest.mark.parametrize(
    ("model", "role"),
    [
        (ANTHROPIC, "system"),
        (RESPONSES, "developer"),
        (CHAT, "system"),
        ("anthropic:claude-sonnet-5", "user"),
        ("anthropic:claude-haiku-5-5", "user"),
        ("openai:gpt-6.1-sol", "user"),
        ("openai-chat:gpt-oss-120b", "user"),
        (GEMINI, "user"),
        (BEDROCK, "user"),
    ],
)
@every_drive
def test_only_a_stable_system_layers_change_has_authority(emulator, model, role, drive):
    chat, texts = with_changing_layers(emulator, model)
    chat.send("one")
    texts.update(policy="POLICY-2", brief="BRIEF-2", status="STATUS-2")
    chat.note("NOTE")
    drive(chat, "two")
    chat.send("three")
    assert [role_of(emulator, text) for text in ("POLICY-2", "BRIEF-2", "STATUS-2", "NOTE")] == [role, *["user"] * 3]
    assert role == "user" or reads_all(emulator)
    assert not breaks(chat)


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, "openai:gpt-5.4", CHAT])
def test_authority_follows_results_and_is_told_again_after_a_summary_or_a_rewind(emulator, model):
    chat, texts = with_changing_layers(emulator, model)
    emulator.script(calling())
    chat.send("one")
    texts["policy"] = "POLICY-2"
    chat.refresh()
    chat.send(results(chat))
    assert "POLICY-2" in json.dumps(history(emulator)[-1])
    assert not breaks(chat)
    for edit in (lambda: chat.compact(keep=0), chat.rewind):
        edit()
        chat.send("go")
        assert role_of(emulator, "POLICY-2") in ("system", "developer")
    texts["policy"] = ""
    chat.refresh()
    chat.send()
    assert role_of(emulator, "is now empty") in ("system", "developer")


@pytest.mark.parametrize("model", EVERY_API)
def test_a_history_with_appended_changes_goes_to_any_model(emulator, model):
    chat, texts = with_changing_layers(emulator, "anthropic:claude-opus-5")
    chat.set_tools([*TOOLS, Tool(name="refund", defer=True)])
    emulator.script("Hi.", Turn(tool_calls=[("refund", {})]))
    chat.send("one")
    texts["policy"] = "POLICY-2"
    chat.send("two", options=effort(ANTHROPIC, "low"))
    chat.switch_model(model, client=emulator.client(model))
    emulator.script(Turn(tool_calls=[("refund", {})]))
    chat.send(results(chat))
    chat.send(results(chat))
    assert not emulator.refusals
    assert '"low"' not in sent(emulator)


def test_refused_authority_becomes_a_plain_note(emulator):
    emulator.refuse({"role": "system"}, 'Unexpected role "system". Use the top-level parameter.')
    chat, texts = with_changing_layers(emulator, ANTHROPIC)
    chat.send("one")
    texts["policy"] = "POLICY-2"
    assert chat.send("two").verdict == "hit"
    assert role_of(emulator, "POLICY-2") == "user"


def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


def deferred(count, stem="tool"):
    parameters = {"properties": {"path": {"type": "string", "description": "Where to look. " * 20}}}
    return [Tool(name=f"{stem}{number}", parameters=parameters, defer=True) for number in range(count)]


@pytest.mark.parametrize("model", [*EVERY_API, "anthropic:claude-sonnet-4-5", "anthropic:claude-sonnet-4-0"])
@every_drive
def test_a_deferred_tool_is_searched_for_where_the_api_can_and_is_plain_elsewhere(emulator, model, drive):
    tool = Tool(name="refund", parameters={"properties": {"order": {"type": "string"}}}, function=refund, defer=True)
    chat = start(emulator, model, tools=[*TOOLS, tool])
    emulator.script(Turn(tool_calls=[("refund", {"order": "7"})]))
    [call] = drive(chat, "Refund order 7").tool_calls
    drive(chat, chat.run_tool(call))
    searches = model in (ANTHROPIC, RESPONSES, "anthropic:claude-sonnet-4-5")
    assert ("defer_loading" in sent(emulator), "tool_search" in sent(emulator)) == (searches, searches)
    assert "Refunded 7." in sent(emulator)
    assert not breaks(chat)


@pytest.mark.parametrize("model", [ANTHROPIC, "anthropic:claude-sonnet-4-6", RESPONSES])
@pytest.mark.parametrize("at_first", [0, 3])
def test_adding_one_is_no_break_where_the_api_appends_or_already_searches(emulator, model, at_first):
    emulator.respond = lambda _: calling()
    chat = start(emulator, model, tools=[*TOOLS, *deferred(at_first)])
    chat.send("one")
    chat.set_tools([*TOOLS, *deferred(at_first), *deferred(2, "added")])
    emulator.script(Turn(tool_calls=[("added1", {})]))
    chat.send(results(chat))
    reads = reads_all(emulator)
    chat = Conversation.loads(chat.dumps(), client=emulator.client(model))
    assert chat.send(results(chat)).verdict == "hit"
    assert reads == (at_first > 0 or "4-6" not in model)
    assert sent(emulator).count('"name": "added0"') == 1


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES])
def test_a_found_tool_can_be_masked_and_then_dropped(emulator, model):
    chat = start(emulator, model, tools=[*TOOLS, *deferred(2)])
    emulator.script(Turn(tool_calls=[("tool1", {})]))
    chat.send("one")
    chat.set_tools([*TOOLS, *deferred(1)])
    assert chat.send(results(chat)).verdict == "hit"
    chat.rebuild()
    chat.send("two")
    assert "tool1" not in json.dumps(requests(emulator)[-1].body["tools"])


@pytest.mark.parametrize(
    ("model", "search"),
    [
        (ANTHROPIC, {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}),
        (RESPONSES, {"type": "tool_search"}),
    ],
)
def test_a_dict_is_deferred_and_the_users_own_search_stands(emulator, model, search):
    tools = [
        {"name": "a", "input_schema": {}, "defer_loading": True},
        {"function": {"name": "b"}, "defer_loading": True},
    ]
    start(emulator, model, tools=tools, options={"tools": [search]}).send("one")
    on_wire = requests(emulator)[-1].body["tools"]
    assert [tool for tool in on_wire if not tool.get("defer_loading")] == [search]
    assert len(on_wire) == 3


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES])
def test_refused_deferral_gives_plain_tools(emulator, model):
    emulator.refuse("defer_loading")
    chat = start(emulator, model, tools=deferred(2))
    chat.send("one")
    assert chat.send("two").verdict == "hit"
    assert [tool["name"] for tool in requests(emulator)[-1].body["tools"]] == ["tool0", "tool1"]


@pytest.mark.parametrize("model", EVERY_API)
def test_annotations_are_saved_never_sent_and_no_break(emulator, model):
    def tools(hints):
        return [{"name": "refund", "inputSchema": {}, "annotations": hints, "defer_loading": True}]

    chat = start(emulator, model, tools=tools({"readOnlyHint": True}))
    chat.send("one")
    chat.set_tools(tools({"destructiveHint": True}))
    chat.send("two")
    [tool] = Conversation.loads(chat.fork().dumps()).tools
    assert (tool.annotations, tool.defer) == ({"destructiveHint": True}, True)
    assert list(tool.model_dump()) == list(json.loads(tool.model_dump_json())) == list(Tool(name="a").model_dump())
    assert list(tool.model_dump()) == ["name", "description", "parameters", "strict"]
    assert "Hint" not in sent(emulator, 0) + sent(emulator)
    assert not breaks(chat)


@pytest.mark.parametrize("field", [{"annotations": "read only"}, {"defer_loading": "later"}])
def test_a_bad_field_names_its_tool(emulator, field):
    with pytest.raises(ConfigError, match="'refund'"):
        start(emulator, ANTHROPIC, tools=[{"name": "refund", **field}])


@appending_models
def test_a_summary_keeps_the_effort_that_each_send_has_named(emulator, model):
    chat = start(emulator, model)
    for level in ("high", "low", "low"):
        chat.send("go " * 2000, options=effort(model, level))
    chat.compact(keep=0)
    assert reads_all(emulator)


def test_where_nothing_can_be_deferred_the_flag_is_no_change(emulator):
    chat, texts = with_changing_layers(emulator, CHAT)
    chat.send("one")
    texts["policy"] = "POLICY-2"
    chat.set_tools([tool.model_copy(update={"defer": True}) for tool in TOOLS])
    assert chat.send("two").verdict == "hit"
