import asyncio

import pytest

from support import (
    ANTHROPIC,
    GEMINI,
    MODELS,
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
from warmprefix import ConversationError, Layer, Tool
from warmprefix_testing import Turn

every_model = pytest.mark.parametrize("model", MODELS)


@every_model
def test_a_fork_reads_the_parents_entry_and_lives_apart(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    fork = chat.fork()
    assert fork.send("aside").verdict == "hit"
    assert reads_all(emulator)
    assert fork.events[0].stable_prefix_key == chat.events[0].stable_prefix_key
    assert fork.events[0].conversation != chat.events[0].conversation
    assert fork.usage.input_tokens == emulator.exchanges[-1].input_tokens
    fork.close()
    chat.send("two")
    assert "aside" not in sent(emulator)


@every_model
def test_fork_at_regenerates_and_edits(emulator, model):
    todo = ["a"]
    chat = start(emulator, model, Layer(id="todo", priority=900, render=lambda _: todo[-1]))
    emulator.respond = lambda _: Turn(text="Reply.", thinking="Hm.")
    chat.send("one")
    todo.append("second todo")
    chat.send("two")
    again = chat.fork(at=-1)
    again.send()
    assert emulator.exchanges[-1].content == emulator.exchanges[1].content
    edited = chat.fork(at=2)
    assert edited.send("changed").verdict == "hit"
    assert reads_all(emulator, -1, 0)
    assert ('"two"' in sent(emulator), sent(emulator).count("second todo")) == (False, 1)
    assert not breaks(again) + breaks(edited)
    with pytest.raises(ConversationError, match="there are 4 messages"):
        chat.fork(at=9)


@every_model
def test_a_prewarmed_fan_out_pays_for_one_write(emulator, model):
    chat = start(emulator, model)
    warmed = chat.prewarm()
    with emulator.simultaneous():
        replies = [chat.fork().send(f"job {n}") for n in range(8)]
    assert all(reply.usage.cached_input_tokens > warmed.input_tokens - 140 for reply in replies)
    assert (chat.messages, chat.usage) == ((), warmed)
    assert chat.send("mine").verdict == "hit"
    assert not breaks(chat)


@every_model
def test_prewarm_carries_the_entry_and_the_notes_over_a_long_wait(emulator, model):
    chat = start(emulator, model)
    emulator.script(calling())
    chat.send("go")
    chat.note("still queued")
    for _ in range(8):
        emulator.advance(280)
        chat.prewarm()
    assert chat.send(results(chat)).verdict == "hit"
    assert reads_all(emulator, -1, 0)
    assert ["still queued" in sent(emulator, n) for n in (-2, -1)] == [False, True]


@pytest.mark.parametrize(
    ("model", "options", "facility"),
    [
        (ANTHROPIC, {}, '"max_tokens": 0'),
        ("anthropic:claude-opus-5", {"tool_choice": {"type": "any"}}, '"max_tokens": 1,'),
        (RESPONSES, {}, '"prewarm": true'),
    ],
)
def test_prewarm_uses_the_providers_facility(emulator, model, options, facility):
    asyncio.run(start(emulator, model, options=options, asynchronous=True).aprewarm())
    assert facility in sent(emulator).replace("}", ",")
    assert emulator.exchanges[0].written_tokens


def test_prewarm_on_a_gemini_cache_generates_nothing(emulator):
    chat = start(emulator, GEMINI, cache={"gemini_strategy": "explicit"})
    chat.prewarm()
    assert (len(emulator.gemini_caches), requests(emulator)) == (1, [])


@every_model
def test_compaction(emulator, model):
    step = [0]
    layers = [
        Layer(id="git", priority=800, render="on main"),
        Layer(id="todo", priority=900, render=lambda _: f"todo {step[0]}"),
    ]
    chat = start(emulator, model, *layers)
    emulator.script(*[calling()] * 6, "The summary.")
    chat.send("the task")
    for step[0] in range(1, 6):
        chat.send(results(chat, f"result {step[0]}"))
    assert chat.compact(keep=2) == "The summary."
    assert reads_all(emulator)
    assert not emulator.exchanges[-1].written_tokens
    assert chat.send(results(chat)).verdict == "prefix_changed"
    assert emulator.exchanges[-1].cached_tokens > 5000
    texts = ("The summary.", "on main", "todo 5", "result 5", "result 4", "todo 4", "the task")
    assert [sent(emulator).count(text) for text in texts] == [1, 1, 1, 1, 0, 0, 0]
    assert chat.send("next").verdict == "hit"
    assert breaks(chat) == [("compact", "messages")]
    assert len({event.stable_prefix_key for event in events(chat, "model.request")}) == 1


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES])
def test_compaction_keeps_appended_tools_and_masks(emulator, model):
    chat = start(emulator, model)
    chat.send("one")
    chat.set_tools([*TOOLS[1:], Tool(name="late", description="Came late.")])
    for text in ("two", "three", "four"):
        chat.send(text)
    asyncio.run(chat.acompact(keep=1))
    chat.send("five")
    assert [sent(emulator).count(text) for text in ("Came late.", '"four"', '"three"')] == [1, 1, 0]
    assert "unavailable: edit" in sent(emulator)
    assert breaks(chat) == [("compact", "messages")]


def test_a_failed_or_needless_compaction_changes_nothing(emulator):
    chat = start(emulator, ANTHROPIC)
    chat.send("one")
    assert chat.compact() is None
    messages = chat.messages
    emulator.script(Turn(text="Half a summ", cut=True))
    with pytest.raises(ConversationError, match="no whole summary"):
        chat.compact(keep=0)
    assert chat.messages == messages


@every_model
@pytest.mark.parametrize(
    "other", [*MODELS, "anthropic:claude-sonnet-5-5", "openai-chat:deepseek-v4", "openai-chat:mistral-large"]
)
def test_switching_model_in_mid_turn(emulator, model, other):
    chat = start(emulator, model)
    emulator.script(calling(thinking="PRIVATE"), calling(thinking="PRIVATE"))
    chat.send("go")
    chat.note("a mid-turn note")
    chat.send(results(chat))
    chat.switch_model(other, client=emulator.client(other))
    chat.send(results(chat))
    assert chat.send("more").verdict == "hit"
    assert chat.model == other
    if other != model:
        assert [reason for reason, _ in breaks(chat)] == ["model"]
        assert ("The model changed" in sent(emulator), "PRIVATE" in sent(emulator)) == (True, False)


@every_model
def test_prewarm_spends_nothing_where_nothing_can_be_cached(emulator, model):
    assert start(emulator, model, layers=[]).prewarm().input_tokens == 0
    assert start(emulator, model, cache={"enabled": False}).prewarm().input_tokens == 0
    assert not emulator.exchanges


def test_the_client_follows_a_switch_between_one_providers_apis(emulator):
    chat = start(emulator, RESPONSES, options={"max_output_tokens": 99})
    chat.switch_model("openai-chat:gpt-4.1")
    chat.send("hi")
    assert (emulator.exchanges[0].api, "max_output_tokens" in sent(emulator)) == ("openai.chat", False)


def test_a_tool_change_that_moves_behind_new_input_is_a_declared_break(emulator):
    chat = start(emulator, ANTHROPIC)
    chat.send("One.")
    chat.set_tools([*TOOLS, Tool(name="deploy")])
    chat.send("Two.")
    without_reply = chat.fork(-1)
    without_reply.send("Three.")
    assert breaks(without_reply) == [("tools", "messages")]
