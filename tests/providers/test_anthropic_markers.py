"""Where the four markers go, on our bodies and on other people's, and how bodies are cut."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimize.agents import optimized
from providers.anthropic_support import call, last_markers, markers, text, thinking
from support import ANTHROPIC, RULES, TOOLS, calling, reads_all, results, start
from warmprefix import Config, Layer, Message, PromptCacheHint, Request, Text
from warmprefix.toolkit import Segment, find_format, fingerprint
from warmprefix_anthropic import AnthropicAdapter

FORMAT = find_format("anthropic")("claude-opus-5-5")
GUIDE = Layer(id="guide", role="user", render="A guide.")
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
MARKER = {"cache_control": {"type": "ephemeral"}}
HOUR_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.fixture(autouse=True)
def strict(emulator):
    emulator.strict = True


def test_markers_are_placed_afresh_and_never_on_the_dynamic_block(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="now", priority=900, render="now"), cache={"dynamic": "system"})
    for _ in range(6):
        chat.send("hi")
    assert list(last_markers(emulator)) == ["tool 2", "system 0", "message 10"]
    assert "cache_control" not in chat.dumps()


def test_a_wide_step_keeps_the_previous_entry_and_the_tool_marker_gives_way(emulator):
    chat = start(emulator, ANTHROPIC, GUIDE)
    emulator.script(calling(*["grep"] * 12))
    chat.send("go")
    assert list(last_markers(emulator)) == ["tool 2", "system 0", "message 0", "message 1"]
    for n in range(25):
        chat.note(f"note {n}")
    chat.send(results(chat))
    assert list(last_markers(emulator)) == ["system 0", "message 0", "message 1", "message 3"]
    assert reads_all(emulator)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"cache": {"anthropic_max_markers": 2}}, {"system 0": "5m", "message 0": "5m"}),
        ({"cache": {"history": False}}, {"tool 2": "5m", "system 0": "5m"}),
        ({"mode": "task"}, {"tool 2": "1h", "system 0": "1h", "message 0": "1h"}),
        ({"mode": "task", "cache": {"anthropic_ttl": "5m"}}, {"tool 2": "5m", "system 0": "5m", "message 0": "5m"}),
        (
            {"options": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}},
            {"tool 2": "1h", "system 0": "1h", "top": "1h"},
        ),
        (
            {"mode": "task", "options": {"tools": [SEARCH | {"cache_control": {"type": "ephemeral"}}]}},
            {"tool 2": "1h", "tool 3": "5m", "system 0": "5m", "message 0": "5m"},
        ),
        (
            {
                "layers": [Layer(id="rules", render=RULES), GUIDE],
                "options": {
                    "extra_body": {"cache_control": {"type": "ephemeral"}},
                    "tools": [SEARCH | {"cache_control": {"type": "ephemeral"}}],
                },
            },
            {"tool 3": "5m", "system 0": "5m", "message 0": "5m", "top": "5m"},
        ),
    ],
)
def test_budget_and_lifetimes_count_the_users_markers(emulator, arguments, expected):
    start(emulator, ANTHROPIC, **arguments).send("hi")
    assert last_markers(emulator) == expected


def test_writes_are_counted_by_lifetime(emulator):
    with start(emulator, ANTHROPIC, mode="task").stream("hi") as stream:
        assert stream.reply.usage.cache_creation_by_ttl == {3600: emulator.exchanges[0].written_tokens}


def test_an_adapter_works_alone_and_marks_only_legal_blocks(emulator):
    adapter = AnthropicAdapter("claude-opus-5-5", emulator.client(ANTHROPIC))
    message = Message(role="user", parts=[Text(text="look"), Text(text="")])
    hint = PromptCacheHint(stable_system_prompt=RULES, current_end=1)
    body = adapter.encode(Request(model=adapter.model, system=RULES, messages=[message], prompt_cache=hint))
    assert adapter.decode(adapter.call(body)).usage.cache_creation_input_tokens
    assert body["messages"][0]["content"] == [{"type": "text", "text": "look", "cache_control": {"type": "ephemeral"}}]


def encoded(messages, budget=4, **hint):
    adapter = AnthropicAdapter("claude-opus-5-5", config=Config(prompt_cache={"anthropic_max_markers": budget}))
    hint = PromptCacheHint(**{"stable_system_prompt": "Shared.\n\nOwn.", "current_end": len(messages)} | hint)
    return adapter.encode(Request(model=adapter.model, messages=messages, tools=TOOLS, prompt_cache=hint))


def user(blocks=1):
    return Message(role="user", parts=[Text(text=f"Block {n}.") for n in range(blocks)])


@pytest.mark.parametrize(("added", "marked"), [(16, False), (17, True)])
def test_the_previous_end_is_marked_past_sixteen_new_blocks(added, marked):
    assert ("message 0" in markers(encoded([user(), user(added)], previous_end=1))) == marked


@pytest.mark.parametrize("notes", range(12, 25, 2))
def test_a_step_of_any_width_reads_the_previous_entry(emulator, notes):
    chat = start(emulator, ANTHROPIC)
    chat.send("go")
    for n in range(notes):
        chat.note(f"note {n}")
    chat.send("more")
    assert reads_all(emulator)


@pytest.mark.parametrize("budget", range(5))
@pytest.mark.parametrize(
    ("hint", "order"),
    [
        ({}, ["message 5", "message 1", "system 0", "tool 2"]),
        ({"branch_end": 4}, ["message 5", "message 3", "message 1", "system 0"]),
        ({"shared_system_prompt": "Shared."}, ["message 5", "system 0", "message 1", "system 1"]),
        ({"shared_system_prompt": "Shared.", "branch_end": 4}, ["message 5", "system 0", "message 3", "message 1"]),
        ({"shared_end": 1, "branch_end": 4, "previous_end": 3}, ["message 5", "message 2", "message 0", "message 3"]),
        ({"shared_prefix_key": "only the tools"}, ["message 5", "tool 2", "message 1", "system 0"]),
    ],
)
def test_the_order_in_which_markers_are_spent(budget, hint, order):
    body = encoded([user(8)] * 6, budget, stable_end=2, **hint)
    assert set(markers(body)) == set(order[:budget])


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_new_tenant_reads_what_stands_before_the_checkpoint(emulator, role):
    shared = Layer(id="policy", role=role, priority=200, render=RULES, checkpoint=True)
    for tenant in ("Acme", "Zenith"):
        own = Layer(id="tenant", role=role, priority=300, render=f"You serve {tenant}.")
        start(emulator, ANTHROPIC, layers=[shared, own]).send("hi")
    first, second = emulator.exchanges
    assert first.cached_tokens == 0
    assert 0 < second.input_tokens - second.cached_tokens < 150


def test_branches_and_asks_read_a_history_that_was_never_sent(emulator):
    history = [{"role": "user", "content": "A long file. " * 900}, {"role": "assistant", "content": "Read."}]
    start(emulator, ANTHROPIC, history=history).send("one")
    start(emulator, ANTHROPIC, history=history).send("two")
    start(emulator, ANTHROPIC, history=history).ask("three")
    assert [exchange.input_tokens - exchange.cached_tokens for exchange in emulator.exchanges[1:]] == [1, 2]
    assert "message 2" not in last_markers(emulator)


def test_a_summary_reads_the_history_and_writes_nothing(emulator):
    chat = start(emulator, ANTHROPIC)
    for _ in range(4):
        chat.send("hi")
    chat.compact()
    assert reads_all(emulator)
    assert emulator.exchanges[-1].written_tokens == 0


def foreign_body(**fields):
    body = {
        "model": "claude-opus-5-5",
        "max_tokens": 100,
        "tools": [{"name": "grep", "description": RULES, "input_schema": {"type": "object"}}],
        "system": RULES,
        "messages": [{"role": "user", "content": "hi"}],
    }
    return body | fields


def result(*content):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": list(content)}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"tool 0": "5m", "system 0": "5m", "message 0": "5m"}),
        (HOUR_MARKER, {"tool 0": "1h", "system 0": "1h", "top": "1h"}),
        ({"system": [text(RULES, **HOUR_MARKER)]}, {"tool 0": "1h", "system 0": "1h", "message 0": "5m"}),
        (
            {"system": [text(RULES, **MARKER), text("Two.", **MARKER), text("Three.", **MARKER)]},
            {"system 0": "5m", "system 1": "5m", "system 2": "5m", "message 0": "5m"},
        ),
        (
            {
                "tools": [
                    SEARCH | {"description": RULES},
                    {"name": "grep", "input_schema": {"type": "object"}, "defer_loading": True},
                ]
            },
            {"tool 0": "5m", "system 0": "5m", "message 0": "5m"},
        ),
    ],
)
def test_marking_another_programs_body(emulator, fields, expected):
    body = foreign_body(**fields)
    original = copy.deepcopy(body)
    marked = optimized("/v1/messages", body)
    assert markers(marked) == expected
    assert body == original
    assert fingerprint(FORMAT.segments(marked)) == fingerprint(FORMAT.segments(body))
    for _ in range(2):
        emulator.client(ANTHROPIC).messages.create(**marked)
    assert reads_all(emulator)


def test_markers_inside_another_programs_results_count():
    messages = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": [thinking(), call()]},
        {"role": "user", "content": [result(*[text("Found.", **MARKER)] * 3)]},
    ]
    marked = optimized("/v1/messages", foreign_body(messages=messages))
    assert markers(marked) == {"system 0": "5m"}
    assert json.dumps(marked).count("cache_control") == 4


WORDS = st.text(st.characters(), max_size=12) | st.just("\ud800")
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | WORDS, st.lists, max_leaves=3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(WORDS, st.dictionaries(WORDS, VALUES, max_size=2))
def test_usual_blocks_hash_as_they_do_in_saved_conversations(words, arguments):
    blocks = [text(words), call() | {"input": arguments}, result(text(words))]
    stored = [*blocks[:2], result({"text": words, "type": "text"}) | {"is_error": False}]
    segments = FORMAT.segments({"messages": [{"role": "user", "content": blocks}]})
    expected = [Segment.of("messages", 0, block | {"role": "user"}) for block in stored]
    assert fingerprint(segments[-3:]) == fingerprint(expected)
