import json

import pytest

from support import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    MODELS,
    RESPONSES,
    TOOLS,
    breaks,
    calling,
    events,
    reads_all,
    results,
    sent,
    start,
)
from warmprefix import ConfigError, Tool
from warmprefix_testing import Turn

SCHEMA = {"type": "object", "required": ["b"], "properties": {"b": {"type": "string", "description": "B"}, "a": {}}}
LATE = Tool(name="deploy", description="Ships it.")


@pytest.mark.parametrize("model", MODELS)
def test_order_and_spelling_do_not_change_the_bytes_or_the_key(emulator, model):
    spellings = [
        Tool(name="t", description="d", parameters=SCHEMA),
        {"type": "function", "function": {"name": "t", "description": "d", "parameters": SCHEMA}},
        {"type": "function", "name": "t", "description": "d", "parameters": dict(reversed(SCHEMA.items()))},
        {"name": "t", "description": "d", "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
        {"name": "t", "description": "d", "inputSchema": SCHEMA, "annotations": {}},
    ]
    keys = set()
    for n, tool in enumerate(spellings):
        chat = start(emulator, model, tools=[tool, *TOOLS] if n % 2 else [*reversed(TOOLS), tool, tool])
        chat.send("hi")
        keys.add(chat.events[0].stable_prefix_key)
    assert len(keys) == len({exchange.content for exchange in emulator.exchanges}) == 1


def test_keys_are_sorted_but_properties_keep_their_order():
    inner = {"type": "object", "properties": {"z": {}, "y": {}}}
    tool = Tool(name="t", parameters={"type": "object", "properties": {"properties": inner, "a": {}}})
    assert json.dumps(tool.parameters) == (
        '{"properties": {"properties": {"properties": {"z": {}, "y": {}}, "type": "object"}, "a": {}}, '
        '"type": "object"}'
    )


def test_an_equal_schema_keeps_the_bytes_first_seen(emulator):
    chat = start(emulator, ANTHROPIC, tools=[Tool(name="t", parameters=SCHEMA)])
    chat.send("one")
    chat.set_tools([Tool(name="t", parameters=SCHEMA | {"properties": dict(reversed(SCHEMA["properties"].items()))})])
    assert chat.send("two").verdict == "hit"


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([Tool(name="t"), Tool(name="t", description="other")], "Two different tools are named 't'"),
        ([{"description": "no name"}], "name"),
        (["grep"], "not str"),
        ([{"type": "web_search_20250305", "name": "web_search"}], "options="),
        ([{"name": "t", "parameters": nested(200)}], "deeper than 100"),
    ],
)
def test_bad_tools_are_named(emulator, tools, message):
    with pytest.raises(ConfigError, match=message):
        start(emulator, ANTHROPIC, tools=tools)


@pytest.mark.parametrize("model", MODELS)
def test_colliding_ids_are_renamed_on_the_wire(emulator, model):
    chat = start(emulator, model)
    twins = Turn(tool_calls=[("grep", {}, "same"), ("read", {}, "same")])
    emulator.script(twins, twins)
    first = chat.send("go").tool_calls
    second = chat.send([call.result(call.name) for call in reversed(first)]).tool_calls
    chat.send([call.result(call.name) for call in second])
    assert [call.id for call in first + second] == ["same"] * 4
    assert [sent(emulator).count(f'"{id}"') for id in ("same", "same_2", "same_3", "same_4")] == [2] * 4
    assert [result.text for result in chat.messages[2].tool_results] == ["grep", "read"]
    assert reads_all(emulator)


@pytest.mark.parametrize("model", [RESPONSES, CHAT, ANTHROPIC])
@pytest.mark.parametrize(
    "raw", ['{"path": ', "[1]", '{"a": NaN}', '{"a":' * 150 + "1" + "}" * 150], ids=["cut", "list", "nan", "deep"]
)
def test_malformed_arguments_set_error(emulator, model, raw):
    chat = start(emulator, model)
    emulator.script(Turn(tool_calls=[("grep", raw)]))
    with chat.stream("go") as stream:
        (call,) = stream.reply.tool_calls
    assert call.arguments == {}
    assert "not a valid JSON object" in call.error
    assert chat.send(call.result(call.error, error=True)).verdict == "hit"


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_the_providers_argument_string_is_replayed(emulator, model):
    chat = start(emulator, model)
    emulator.script(Turn(tool_calls=[("grep", '{ "z":1,  "a" :2}')]))
    chat.send("go")
    chat.send(results(chat))
    assert json.dumps('{ "z":1,  "a" :2}') in sent(emulator)


def test_changing_a_calls_arguments_does_not_change_history(emulator):
    chat = start(emulator, ANTHROPIC)
    emulator.script(calling())
    (call,) = chat.send("go").tool_calls
    call.arguments.pop("path")
    chat.pending_calls[0].arguments.clear()
    chat.send(call.result({"found": ["é"]}))
    assert "a.py" in sent(emulator)
    assert chat.messages[2].tool_results[0].text == '{"found": ["é"]}'


@pytest.mark.parametrize(
    ("model", "native"),
    [(ANTHROPIC, "tool_removal"), (RESPONSES, "allowed_tools"), (CHAT, "allowed_tools"), (GEMINI, "")],
)
def test_a_removed_tool_is_masked_flagged_and_can_return(emulator, model, native):
    chat = start(emulator, model)
    chat.send("one")
    chat.set_tools(TOOLS[1:])
    emulator.script(calling("edit", "grep"))
    removed, kept = chat.send("two").tool_calls
    assert emulator.exchanges[-1].body["tools"] == emulator.exchanges[0].body["tools"]
    assert native in sent(emulator)
    assert "unavailable: edit" in sent(emulator)
    assert ("not available" in removed.error, kept.error) == (True, None)
    chat.set_tools(TOOLS)
    emulator.script(calling("edit"))
    assert chat.send(results(chat)).tool_calls[0].error is None
    assert "allowed_tools" not in sent(emulator)
    assert reads_all(emulator)
    assert not breaks(chat)


@pytest.mark.parametrize(
    ("model", "appended"),
    [(ANTHROPIC, True), (RESPONSES, True), (CHAT, False), (GEMINI, False), ("anthropic:claude-sonnet-4-6", False)],
)
def test_an_added_tool_is_appended_or_is_one_declared_break(emulator, model, appended):
    chat = start(emulator, model)
    emulator.script(calling(), calling("deploy"))
    chat.send("go")
    chat.set_tools([LATE, *TOOLS])
    chat.send(results(chat))
    assert chat.send(results(chat)).verdict == "hit"
    assert sent(emulator).count("Ships it.") == 1
    assert breaks(chat) == ([] if appended else [("tools", "tools")])


@pytest.mark.parametrize(("model", "word"), [(ANTHROPIC, "tool_addition"), (RESPONSES, "additional_tools")])
def test_a_refused_append_becomes_one_declared_break(emulator, model, word):
    chat = start(emulator, model)
    chat.send("one")
    chat.set_tools([LATE, *TOOLS])
    emulator.fail(400, f"{word} is not supported here")
    chat.send("two")
    assert chat.send("three").verdict == "hit"
    assert "Ships it." in json.dumps(emulator.exchanges[-1].body["tools"])
    assert breaks(chat) == [("tools", "tools")]
    assert len(events(chat, "cache.fallback")) == 1


@pytest.mark.parametrize("model", MODELS)
def test_plan_mode_costs_at_most_one_break_however_often_it_is_entered(emulator, model):
    chat = start(emulator, model)
    for n in range(6):
        chat.set_tools([LATE, *TOOLS[1:]] if n % 2 else TOOLS)
        chat.send("next")
    assert len(breaks(chat)) <= 1


def test_an_edit_breaks_and_a_rebuild_drops_masked_tools(emulator):
    chat = start(emulator, ANTHROPIC)
    chat.send("one")
    chat.set_tools([Tool(name="grep", description="Better.")])
    chat.send("two")
    assert len(emulator.exchanges[-1].body["tools"]) == 3
    chat.rebuild()
    chat.send("three")
    assert len(emulator.exchanges[-1].body["tools"]) == 1
    assert [(e.reason, e.location.index) for e in events(chat, "ctx.prefix.break")] == [("tools", 1), ("rebuild", 0)]


@pytest.mark.parametrize("model", MODELS)
def test_masked_tools_never_pile_up_to_an_apis_limit(emulator, model):
    chat = start(emulator, model)
    for step in range(12):
        chat.set_tools([Tool(name=f"tool_{step}_{number}", description="DECLARED") for number in range(30)])
        chat.send("next")
        assert sent(emulator).count("DECLARED") <= 128


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, CHAT])
def test_a_summary_leaves_a_masked_tool_and_so_keeps_the_prefix(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    chat.set_tools(TOOLS[1:])
    chat.send("two")
    chat.compact(keep=0)
    assert chat.send("three").usage.cached_input_tokens > 4000
    assert "unavailable: edit" in sent(emulator)


@pytest.mark.parametrize("model", MODELS)
def test_a_masked_tool_is_dropped_at_the_next_break(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    chat.set_tools(TOOLS[1:])
    chat.send("two")
    assert "Runs edit." in sent(emulator)
    chat.set_tools([Tool(name="grep", description="Better."), TOOLS[2]])
    chat.send("three")
    assert "Runs edit." not in sent(emulator)
