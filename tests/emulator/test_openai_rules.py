"""The cache rules and refusals of Responses and Chat Completions, on raw bodies."""

import pytest

from warmprefix_testing import Emulator, Turn

TOOL = {"type": "function", "name": "grep", "parameters": {"type": "object"}}
CHAT_TOOL = {"type": "function", "function": {"name": "grep", "parameters": {"type": "object"}}}
CALL = {"type": "function_call", "call_id": "a", "name": "grep", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "found"}
CHAT_CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "type": "function", "function": {"name": "grep", "arguments": "{}"}}],
}
CHAT_RESULT = {"role": "tool", "tool_call_id": "a", "content": "found"}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


def say(role, tokens, word="word"):
    return {"role": role, "content": word * tokens}


def marked(role, tokens, kind="input_text", **marker):
    part = {"type": kind, "text": "word" * tokens, "prompt_cache_breakpoint": {"mode": "explicit", **marker}}
    return {"role": role, "content": [part]}


HELLO = say("user", 1)


@pytest.fixture
def send(post):
    def send(*items, refused=None, **body):
        return post("/v1/responses", {"model": "gpt-5.6-sol", "input": items, **body}, refused)

    return send


@pytest.fixture
def chat(post):
    def chat(*messages, refused=None, **body):
        return post("/chat/completions", {"model": "gpt-4.1", "messages": messages, **body}, refused)

    return chat


@pytest.mark.parametrize(("shared", "read"), [(1000, 0), (1024, 1024), (1400, 1280)])
def test_older_models_match_inside_a_message_and_round_down(chat, shared, read):
    chat({"role": "system", "content": "word" * shared + "one" * 99})
    second = chat({"role": "system", "content": "word" * shared + "two" * 99})
    assert (second.cached_tokens, second.written_tokens) == (read, 0)


@pytest.mark.parametrize(("retention", "read"), [("in_memory", 0), (None, 1024)])
def test_retention(chat, emulator, retention, read):
    chat(say("user", 1100), prompt_cache_retention=retention)
    emulator.advance(301)
    assert chat(say("user", 1100), prompt_cache_retention=retention).cached_tokens == read


def test_implicit_mode_writes_at_the_last_user_or_tool_message(send):
    start = [say("developer", 1100), say("user", 10)]
    assert send(*start).written_by_ttl == {1800: 1110}
    step = send(*start, CALL, OUTPUT)
    assert (step.cached_tokens, step.written_tokens) == (1110, step.input_tokens - 1110)
    assert send(start[0], say("user", 10, "else")).cached_tokens == 0
    assert send(start[0], {"role": "user", "content": marked("user", 10)["content"] * 2}).cached_tokens == 1110
    grown = {"role": "user", "content": [{"type": "input_text", "text": "word" * n} for n in (10, 1)]}
    assert send(start[0], grown).cached_tokens == 0


@pytest.mark.parametrize(("added", "read"), [(20, 1100), (21, 0)])
def test_implicit_lookback(send, added, read):
    send(say("user", 1100))
    assert send(say("user", 1100), *[HELLO] * added).cached_tokens == read


def test_explicit_mode_writes_the_last_four_markers(send):
    assert send(say("user", 1100), **EXPLICIT).written_tokens == 0
    items = [marked("user", 1100), *[marked("user", 10)] * 4]
    assert send(*items, HELLO, **EXPLICIT).written_tokens == 1140
    assert send(*items[:1], **EXPLICIT).cached_tokens == 0
    assert send(*items[:2], **EXPLICIT).cached_tokens == 1110


def test_lifetimes(send, emulator):
    items = marked("developer", 1100, ttl="12h"), say("user", 10)
    details = send(*items).response["usage"]["input_tokens_details"]
    assert details["cache_write_tokens_details"] == {"ttl_12h_tokens": 1100, "ttl_30m_tokens": 10}
    emulator.advance(1801)
    assert send(*items).cached_tokens == 1100


@pytest.mark.parametrize(("model", "read"), [("gpt-6.1-sol", 3100), ("gpt-6.2-sol", 1100)])
def test_instructions_are_not_cached_from_6_2(send, model, read):
    send(say("user", 1100), model=model, instructions="rule" * 2000)
    again = send(say("user", 1100), model=model, instructions="rule" * 2000)
    assert (again.input_tokens, again.cached_tokens) == (3100, read)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [TOOL]}}, None),
        (
            {
                "input": [
                    say("user", 1100),
                    {"type": "additional_tools", "role": "developer", "tools": [TOOL]},
                ]
            },
            None,
        ),
        ({"tools": [TOOL, TOOL | {"name": "late"}]}, "tools_changed"),
        ({"parallel_tool_calls": False}, "tools_changed"),
        ({"reasoning": {"effort": "low"}}, "reasoning_effort_changed"),
        ({"text": {"verbosity": "low"}}, "verbosity_changed"),
        ({"text": {"format": {"type": "json_schema", "name": "n", "schema": {}}}}, "text_format_changed"),
        ({"prompt_cache_key": "other"}, "prompt_cache_key_changed"),
        ({"model": "gpt-6-sol"}, "model_changed"),
        ({"input": "else" * 1100}, "input_changed"),
    ],
)
def test_invalidation_and_its_diagnosis(send, change, reason):
    body = {"input": [say("user", 1100)], "tools": [TOOL]}
    first = send(**body)
    second = send(**body | change, prompt_cache_options={"comparison_response_id": first.response["id"]})
    assert second.cached_tokens == (0 if reason else first.input_tokens)
    assert second.response["prompt_cache_diagnostics"].get("reason") == reason


def test_prewarm_writes_and_takes_no_turn(send, emulator):
    emulator.script("Kept.")
    assert send(say("developer", 1100), prompt_cache_options={"prewarm": True}).response["output"] == []
    after = send(say("developer", 1100), HELLO)
    assert (after.cached_tokens, after.response["output"][0]["content"][0]["text"]) == (1100, "Kept.")


def test_previous_response_id(send):
    first = send(say("user", 1100))
    assert send(HELLO, previous_response_id=first.response["id"]).cached_tokens == 1100
    send(HELLO, previous_response_id=send(HELLO, store=False).response["id"], refused="not found")


def test_reasoning_items(send, emulator):
    emulator.script(Turn("Yes.", thinking="Hmm." * 50))
    reasoning, message = send(HELLO).response["output"]
    assert send(HELLO, reasoning, message, HELLO).input_tokens == 53
    assert send(HELLO, reasoning, message, HELLO, model="gpt-5.5").input_tokens == 3
    send(HELLO, reasoning, say("assistant", 1), HELLO, store=False)
    send(HELLO, reasoning, say("assistant", 1), HELLO, refused="required following item")
    send(HELLO, reasoning, HELLO, store=False, refused="required following item")
    send(HELLO, reasoning | {"encrypted_content": "AAAA"}, message, refused="could not be verified")
    send(HELLO, reasoning | {"encrypted_content": None}, message, store=False, refused="not persisted")


@pytest.mark.parametrize(
    ("items", "body", "refused"),
    [
        ([HELLO], {"prompt_cache_key": "k" * 65}, "maximum length 64"),
        ([HELLO], {"model": "gpt-5.5", "prompt_cache_retention": "in_memory"}, "not supported on this model"),
        ([HELLO], {"prompt_cache_retention": "in-memory"}, "Invalid value"),
        ([HELLO], {"model": "gpt-5.5", **EXPLICIT}, "not supported on this model"),
        ([marked("user", 1)], {"model": "gpt-4.1"}, "not supported on this model"),
        ([HELLO, marked("assistant", 1, "output_text")], {}, "Unknown parameter"),
        ([HELLO, marked("assistant", 1)], {}, "Invalid value"),
        ([HELLO], {"tools": [TOOL, TOOL]}, "Duplicate tool name"),
        ([HELLO], {"tool_choice": {"type": "allowed_tools", "tools": [TOOL]}}, "not found in 'tools'"),
        ([HELLO, CALL, HELLO], {}, "No tool output found"),
        ([HELLO, OUTPUT], {}, "No tool call found"),
        ([HELLO, CALL, OUTPUT, CALL, OUTPUT], {}, "Duplicate function call"),
        ([], {}, "Missing required parameter"),
    ],
)
def test_responses_refusals(send, items, body, refused):
    assert send(*items, refused=refused, **body).status == 400


@pytest.mark.parametrize(
    ("messages", "body", "refused"),
    [
        ([HELLO], {"model": "gpt-5.6-sol", "tools": [CHAT_TOOL]}, "Function tools"),
        ([HELLO], {"model": "gpt-5.6-sol", "tools": [CHAT_TOOL], "reasoning_effort": "none"}, None),
        ([HELLO], {"model": "gpt-5.4", "tools": [CHAT_TOOL], "reasoning_effort": "low"}, "Function tools"),
        ([HELLO], {"model": "gpt-5.4", "tools": [CHAT_TOOL]}, None),
        ([HELLO], {"model": "gpt-6-sol", "prompt_cache_options": {"ttl": "12h"}}, "Invalid value"),
        ([HELLO], {"model": "gpt-6-sol", "prompt_cache_options": {"prewarm": True}}, "Unknown parameter"),
        ([HELLO, CHAT_CALL, HELLO, CHAT_RESULT], {}, "must be followed by tool messages"),
        ([HELLO, CHAT_RESULT], {}, "must be a response"),
        ([HELLO, CHAT_CALL | {"tool_calls": CHAT_CALL["tool_calls"] * 2}], {}, "duplicate tool call id"),
        ([HELLO, *[CHAT_CALL, CHAT_RESULT] * 2], {}, None),
        ([HELLO, *[CHAT_CALL, CHAT_RESULT] * 2], {"model": "anthropic/claude-opus-5.5"}, "duplicate tool call id"),
        ([HELLO, {"role": "assistant", "content": None}], {}, "messages[1].content"),
        ([HELLO, CHAT_CALL, CHAT_RESULT, HELLO], {"model": "mistralai/Mistral-7B"}, "Unexpected role 'user'"),
        ([HELLO, CHAT_CALL, CHAT_RESULT, HELLO], {"model": "mistral-large"}, None),
        ([HELLO, CHAT_CALL, CHAT_RESULT, HELLO], {}, None),
    ],
)
def test_chat_refusals(chat, messages, body, refused):
    assert chat(*messages, refused=refused, **body).status == (400 if refused else 200)


def test_chat_breakpoints(chat):
    body = {"model": "gpt-5.6-sol", **EXPLICIT}
    assert chat(marked("system", 1100, "text"), HELLO, **body).written_tokens == 1100
    assert chat(marked("system", 1100, "text"), say("user", 5), **body).cached_tokens == 1100


def test_deepseek_wants_its_reasoning_back(chat, emulator):
    emulator.script(Turn(tool_calls=[("grep", {}, "a")], thinking="Hmm."))
    message = chat(HELLO, model="deepseek-v4-flash").response["choices"][0]["message"]
    chat(HELLO, message, CHAT_RESULT, model="deepseek-v4-flash")
    assert chat(HELLO, CHAT_CALL, CHAT_RESULT, model="deepseek-v4-flash", refused="passed back").status == 400


def test_claude_behind_a_gateway(chat, emulator):
    model = "anthropic/claude-sonnet-4.6"
    part = {"type": "text", "text": "word" * 1100, "cache_control": {"type": "ephemeral"}}
    rules = {"role": "system", "content": [part]}
    assert [chat(say("system", 1100), model=model).cached_tokens for _ in range(2)] == [0, 0]
    emulator.script(Turn("Yes.", thinking="Hmm."))
    first = chat(rules, HELLO, model=model)
    assert first.response["usage"]["prompt_tokens_details"]["cache_write_tokens"] == 1100
    message = first.response["choices"][0]["message"]
    assert chat(rules, HELLO, message, HELLO, model=model).cached_tokens == 1100
    message["reasoning_details"][0]["text"] += "!"
    chat(rules, HELLO, message, HELLO, model=model, refused="Invalid `signature`")
    chat(*[rules] * 5, model=model, refused="Found 5")


def test_a_refused_field_is_a_key_at_any_depth_and_not_text():
    emulator = Emulator(report_cache=False)
    emulator.refuse("prompt_cache_breakpoint")
    create = emulator.client("openai-chat").chat.completions.create
    with pytest.raises(Exception, match="Unrecognized request argument supplied: prompt_cache_breakpoint"):
        create(model="llama", messages=[marked("user", 1, "text")])
    for _ in range(2):
        reply = create(model="llama", messages=[say("user", 99, '"prompt_cache_breakpoint":')])
    assert reply.usage.prompt_tokens_details is None
    assert emulator.exchanges[-1].cached_tokens > 0
    assert emulator.refusals == []


@pytest.mark.parametrize("seller", ["", "openai/", "openai.", "global.openai.", "us-gov.openai."])
@pytest.mark.parametrize("model", ["gpt-5.6-sol", "gpt-6-luna", "gpt-6.3-astra"])
def test_breakpoints_work_under_every_sellers_name(send, seller, model):
    first = send(marked("developer", 2000), HELLO, model=seller + model, **EXPLICIT)
    second = send(marked("developer", 2000), say("user", 5), model=seller + model, **EXPLICIT)
    assert (first.written_tokens, second.cached_tokens) == (2000, 2000)


def test_gpt_5_5_reads_in_longer_steps(send):
    reads = [send(say("user", 5000), model="gpt-5.5").cached_tokens for _ in range(2)]
    assert reads == [0, 4096]


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [(None, "default", True), ("fast", "priority", True), (None, "flex", False), ("default", "priority", False)],
)
def test_each_service_tier_has_its_own_cache(send, chat, before, after, kept):
    for api in (send, chat):
        api(say("user", 2048), service_tier=before)
        assert api(say("user", 2048), service_tier=after).cached_tokens == (2048 if kept else 0)


def test_diagnostics_name_a_changed_service_tier(send):
    compared = {"comparison_response_id": send(HELLO).response["id"]}
    response = send(HELLO, service_tier="flex", prompt_cache_options=compared).response
    assert response["prompt_cache_diagnostics"]["reason"] == "service_tier_changed"


def test_a_cut_is_part_of_the_prefix(send):
    [tail] = marked("user", 600)["content"]
    cut = {"role": "user", "content": [{"type": "input_text", "text": "word" * 600}, tail]}
    send(cut, **EXPLICIT)
    assert send(marked("user", 1200), **EXPLICIT).cached_tokens == 0
    assert send(cut, HELLO, **EXPLICIT).cached_tokens == 1200


def test_explicit_mode_reads_only_at_its_markers(send):
    send(marked("user", 1100), **EXPLICIT)
    assert send(say("user", 1100), marked("user", 10), **EXPLICIT).cached_tokens == 0
    assert send(marked("user", 1100), HELLO, **EXPLICIT).cached_tokens == 1100


def test_a_chain_carries_messages_but_not_instructions(send):
    first = send(say("developer", 100), say("user", 10), instructions="rule" * 2000)
    second = send(HELLO, previous_response_id=first.response["id"])
    assert (second.input_tokens, second.cached_tokens) == (111 + first.output_tokens, 0)
    third = send(HELLO, previous_response_id=second.response["id"], instructions="rule" * 2000)
    assert third.cached_tokens == first.input_tokens
