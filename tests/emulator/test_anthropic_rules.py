"""Claude's cache rules and refusals, on raw bodies."""

import pytest

from warmprefix_testing import Turn

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TOOL = {"name": "grep", "description": "Search. " * 300, "input_schema": {"type": "object"}}
CALL = {"type": "tool_use", "id": "a", "name": "grep", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "found"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
TOOL_CHANGES = "mid-conversation-tool-changes-2026-07-01"


def text(tokens, word="word", **extra):
    return {"type": "text", "text": word * tokens, **extra}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def system(*blocks, **extra):
    return {"role": "system", "content": list(blocks), **extra}


HELLO = user(text(1))


@pytest.fixture
def send(post):
    def send(*messages, refused=None, beta="", path="/v1/messages", **body):
        body = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": messages, **body}
        return post(path, body, refused, {"anthropic-beta": beta})

    return send


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        ("opus-5-5", 512),
        ("sonnet-5-6", 512),
        ("haiku-5-5", 512),
        ("sonnet-5", 1024),
        ("opus-4-7", 2048),
        ("haiku-4-5-20251001", 4096),
        ("new", 1024),
    ],
)
def test_minimum(send, model, minimum):
    assert send(user(text(minimum - 1, **MARK)), model=f"claude-{model}").written_tokens == 0
    assert send(user(text(minimum, **MARK)), model=f"claude-{model}").written_tokens == minimum


def test_entries_exist_only_where_a_marker_was(send):
    assert send(user(text(600))).written_tokens == 0
    assert send(user(text(600), text(9, **MARK))).cached_tokens == 0
    assert send(user(text(600), text(9, "else", **MARK))).cached_tokens == 0


def test_spelling_and_markers_change_no_tokens(send):
    send(user(text(600, **MARK)), assistant(CALL), user(RESULT | MARK), system="Rules.")
    result = RESULT | {"content": [{"text": "found", "type": "text"}], "is_error": False}
    plain = {"role": "user", "content": "word" * 600}
    again = send(plain, assistant(CALL), user(result), system=[text(1, "Rules.")], **MARK)
    assert (again.cached_tokens, again.new_tokens) == (again.input_tokens, 0)


def test_lifetimes_split_renew_and_expire(send, emulator):
    def after(seconds):
        emulator.advance(seconds)
        exchange = send(user(text(100, **MARK), text(7)), system=[text(600, **HOUR)])
        assert exchange.response["usage"]["input_tokens"] == 7
        return exchange.cached_tokens, exchange.written_by_ttl

    assert after(0) == (0, {3600: 600, 300: 100})
    assert after(250) == after(250) == (700, {})
    assert after(301) == (600, {300: 100})
    assert after(3601) == (0, {3600: 600, 300: 100})


def test_reading_five_minutes_does_not_buy_an_hour(send, emulator):
    send(user(text(600, **MARK)))
    longer = user(text(600), text(10, **HOUR))
    upgrade = send(longer)
    assert (upgrade.cached_tokens, upgrade.written_by_ttl) == (600, {3600: 10})
    emulator.advance(301)
    assert send(longer).written_by_ttl == {3600: 610}
    emulator.advance(3000)
    assert send(longer).cached_tokens == 610


@pytest.mark.parametrize(("added", "read"), [(19, 600), (20, 0)])
def test_lookback(send, added, read):
    send(user(text(600)), **MARK)
    assert send(user(text(600), *[text(1)] * added), **MARK).cached_tokens == read


@pytest.mark.parametrize(("path", "read"), [("/v1/messages", 600), ("/model/claude-opus-5-5/invoke", 0)])
def test_a_run_of_tool_blocks_is_one_position_except_on_bedrock(send, path, read):
    calls = assistant(*(CALL | {"id": f"c{n}"} for n in range(12)))
    results = user(*(RESULT | {"tool_use_id": f"c{n}"} for n in range(12)))
    send(user(text(600)), path=path, **MARK)
    assert send(user(text(600)), calls, results, path=path, **MARK).cached_tokens == read


@pytest.mark.parametrize(
    ("change", "lost", "reason"),
    [
        ({"temperature": 1, "tool_choice": {"type": "auto"}}, 0, None),
        ({"tools": [TOOL | MARK, TOOL | {"name": "late", "defer_loading": True}]}, 0, None),
        ({"tool_choice": {"type": "none"}}, 100, "messages_changed"),
        ({"output_config": {"effort": "low"}}, 100, "messages_changed"),
        ({"thinking": {"type": "adaptive"}}, 100, "messages_changed"),
        ({"messages": [user(text(100, **MARK), IMAGE)]}, 100, "messages_changed"),
        ({"system": [text(50, "else", **MARK)]}, 150, "system_changed"),
        ({"output_config": {"format": {"type": "json_schema", "schema": {}}}}, 150, "system_changed"),
        ({"speed": "fast"}, 150, "model_changed"),
        ({"tools": [TOOL | {"name": "find"} | MARK]}, None, "tools_changed"),
        ({"model": "claude-sonnet-5-5"}, None, "model_changed"),
    ],
)
def test_invalidation_and_its_diagnosis(send, change, lost, reason):
    body = {"tools": [TOOL | MARK], "system": [text(50, **MARK)], "messages": [user(text(100, **MARK))]}
    first = send(**body, diagnostics={"previous_message_id": None})
    second = send(**body | change, diagnostics={"previous_message_id": first.response["id"]})
    assert second.cached_tokens == (0 if lost is None else first.input_tokens - lost)
    diagnostics = second.response["diagnostics"]
    assert (diagnostics and diagnostics["cache_miss_reason"]["type"]) == reason


@pytest.mark.parametrize(
    ("messages", "body", "refused"),
    [
        ([user(*[text(1, **MARK)] * 4, text(1))], MARK, "Found 5"),
        ([user(text(1, **MARK), text(1, **HOUR))], {}, "must not come after"),
        ([user(text(1, **HOUR))], MARK, "top-level ttl"),
        ([user(text(0, **MARK))], {}, "cache_control cannot be set for empty text"),
        ([user(text(0))], {}, "must be non-empty"),
        ([user()], {}, "non-empty content"),
        ([HELLO, assistant({"type": "thinking", **MARK})], {}, "thinking.cache_control"),
        (
            [HELLO, assistant({"type": "thinking", "thinking": "", "signature": "x"})],
            {},
            "Invalid `signature`",
        ),
        ([HELLO], {"tools": [TOOL, TOOL]}, "Tool names must be unique"),
        ([HELLO], {"tools": [TOOL | MARK | {"defer_loading": True}]}, "defer_loading"),
        ([HELLO, *[assistant(CALL), user(RESULT)] * 2], {}, "ids must be unique"),
        ([HELLO, assistant(CALL), user(text(1), RESULT)], {}, "without `tool_result` blocks"),
        ([HELLO, assistant(CALL)], {}, "without `tool_result` blocks"),
        ([user(RESULT)], {}, "unexpected `tool_use_id`"),
        ([HELLO, system(text(1))], {"model": "claude-sonnet-4-6"}, "not supported on this model"),
        ([HELLO, system(text(1)), HELLO], {}, "must follow a user turn"),
        ([HELLO, system(text(1), clear_at="next_user_message")], {}, "clear-at-2026-08-21"),
        ([HELLO], {"thinking": {"block_binding": {}}}, "thinking-binding-controls"),
        ([HELLO], {"max_tokens": 0, "stream": True}, "max_tokens: 0"),
        ([HELLO], {"path": "/model/anthropic.claude-opus-4-6-v1/invoke", **MARK}, "Extra inputs"),
        ([HELLO], {"path": "/model/anthropic.claude-opus-5/invoke", "diagnostics": {}}, "Extra inputs"),
        ([{"content": "no role"}], {}, "role: Field required"),
        ([7], {}, "malformed"),
    ],
)
def test_refusals(send, messages, body, refused):
    assert send(*messages, refused=refused, **body).status == 400


def test_prewarm_writes_and_takes_no_turn(send, emulator):
    emulator.script("Kept.")
    warm = send(user(text(600, **MARK)), max_tokens=0)
    assert (warm.response["content"], warm.written_tokens, warm.output_tokens) == ([], 600, 0)
    after = send(user(text(600, **MARK)))
    assert (after.response["content"][0]["text"], after.cached_tokens) == ("Kept.", 600)


def think(send, emulator, steps, **body):
    """A history in which every reply has a thinking block."""
    messages = [user(text(5000))]
    for step in range(steps):
        emulator.script(Turn("Yes.", thinking=f"Thought {step}."))
        messages += [assistant(*send(*messages, **body).response["content"]), HELLO]
    return messages


def test_thinking_is_bound_to_its_prefix(send, emulator):
    messages = think(send, emulator, 2)
    send(*messages, output_config={"effort": "low"}, tools=[TOOL | {"defer_loading": True}], **MARK)
    send(*messages, system="New.", refused="bound to a different conversation")
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    escaped = send(*messages, system="New.", thinking=thinking, beta="thinking-binding-controls-2026-08-01")
    paths = [change["path"] for change in escaped.response["input_transformations"]]
    assert paths == ["messages.1.content.0", "messages.3.content.0"]

    older = think(send, emulator, 1, model="claude-opus-5")
    send(*older, system="New.", model="claude-opus-5")
    older[1]["content"][0]["thinking"] += "!"
    send(*older, model="claude-opus-5", refused="Invalid `signature`")


@pytest.mark.parametrize(("index", "refused"), [(1, None), (3, "bound to a different"), (5, None)])
def test_thinking_may_be_dropped_only_from_the_ends(send, emulator, index, refused):
    messages = think(send, emulator, 3)
    del messages[index]["content"][0]
    assert send(*messages, refused=refused).status == (400 if refused else 200)


@pytest.mark.parametrize(
    ("model", "kept"), [("claude-haiku-4-5", False), ("claude-haiku-5-5", True), ("claude-opus-4-6", True)]
)
def test_older_haiku_strips_thinking_once_the_user_speaks(send, emulator, model, kept):
    emulator.script(Turn(tool_calls=[("grep", {}, "a")], thinking="Hmm."))
    start = user(text(5000))
    step = [start, assistant(*send(start, model=model, **MARK).response["content"])]
    before = send(*step, user(RESULT), model=model, **MARK)
    after = send(*step, user(RESULT, text(1)), model=model, **MARK)
    assert after.cached_tokens == (before.input_tokens if kept else 5000)


def test_tools_change_by_appending(send):
    body = {"tools": [TOOL, TOOL | {"name": "late", "defer_loading": True}], **MARK}
    first = send(HELLO, **body)
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}}
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "grep"}}
    changed = send(HELLO, system(addition, removal), beta=TOOL_CHANGES, **body)
    assert changed.cached_tokens == first.input_tokens
    assert changed.written_tokens > 600

    inline = addition | {"tool": {"type": "tool_definition", "definition": TOOL | {"name": "new"}}}
    send(HELLO, system(inline), beta="inline-tools-2026-09-15", **body)
    send(HELLO, system(inline), beta=TOOL_CHANGES, refused="inline-tools", **body)
    send(HELLO, system(addition), refused=TOOL_CHANGES, **body)
    send(HELLO, system(addition), beta=TOOL_CHANGES, refused="'late' not found")
    send(HELLO, system(addition), beta=TOOL_CHANGES, model="claude-sonnet-5", refused="not supported", **body)


@pytest.mark.parametrize(("tools", "kept"), [([], False), ([TOOL | {"defer_loading": True}], False), ([TOOL], True)])
def test_an_inline_tool_is_one_full_miss_if_it_is_the_first_tool(send, tools, kept):
    body = {"tools": tools, "system": [text(1000, **MARK)], "beta": "inline-tools-2026-09-15", **MARK}
    inline = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": TOOL | {"name": "new"}}}
    before = send(HELLO, **body)
    added = send(HELLO, system(inline), **body)
    later = send(HELLO, system(inline), assistant(text(1)), HELLO, **body)
    assert added.cached_tokens == (before.input_tokens if kept else 0)
    assert later.cached_tokens == added.input_tokens


def test_system_messages_that_the_model_does_not_see(send):
    assert send(HELLO, system(text(50)), model="claude-sonnet-5").input_tokens == 1
    fleeting = [HELLO, system(text(50), clear_at="next_user_message")]
    beta = "mid-conversation-system-clear-at-2026-08-21"
    assert send(*fleeting, beta=beta).input_tokens == 51
    assert send(*fleeting, assistant(text(1)), HELLO, beta=beta).input_tokens == 3


def test_a_cut_is_part_of_the_prefix(send):
    send(user(text(600), text(600, **MARK)))
    assert send(user(text(1200, **MARK))).cached_tokens == 0
    assert send(user(text(500), text(700, **MARK))).cached_tokens == 0
    assert send(user(text(600), text(600), text(5, **MARK))).cached_tokens == 1200


def test_a_system_message_in_mid_history_is_part_of_the_prefix(send):
    send(user(text(1000, **MARK)), system(text(50, **MARK)))
    later = assistant(text(1)), user(text(1, **MARK))
    assert send(user(text(1000)), system(text(50)), *later).cached_tokens == 1050
    assert send(user(text(1000)), system(text(50, "else")), *later).cached_tokens == 1000
    assert send(user(text(1000), text(50)), *later).cached_tokens == 1000
    send(HELLO, assistant(text(1)), system(text(1)), refused="must follow a user turn")
