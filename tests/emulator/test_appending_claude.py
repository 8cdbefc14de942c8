"""Claude's effort messages, system messages and deferred tools, through the SDK."""

import anthropic
import pytest

from warmprefix_testing import Emulator, Turn

BETA = "mid-conversation-output-config-2026-07-01"
ASK = {"role": "user", "content": "word" * 5000}
SAID = {"role": "assistant", "content": "Yes."}
RULE = {"role": "system", "content": [{"type": "text", "text": "Be brief."}]}
LOW = {"role": "system", "content": [], "output_config": {"effort": "low"}}
MAX = LOW | {"output_config": {"effort": "max"}}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "grep", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "found"}]}
NOTED_RESULT = RESULT | {"content": [*RESULT["content"], {"type": "text", "text": "Go on."}]}
BM25 = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
REGEX = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
GREP = {"name": "grep", "description": "word" * 500, "input_schema": {"type": "object"}, "defer_loading": True}
LATE = GREP | {"name": "late"}
MARK = {"cache_control": {"type": "ephemeral"}}
HIGH = {"output_config": {"effort": "high"}}


@pytest.fixture
def emulator():
    return Emulator()


@pytest.fixture
def send(emulator):
    """Gives the exchange, and the reply as the SDK read it."""
    client = emulator.client("anthropic")

    def send(*messages, stream=False, **body):
        body = {"model": "claude-opus-5-5", "max_tokens": 99, "messages": messages, "betas": [BETA], **MARK, **body}
        if stream:
            with client.beta.messages.stream(**body) as events:
                reply = events.get_final_message()
        else:
            reply = client.beta.messages.create(**body)
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        return emulator.exchanges[-1], {"role": "assistant", "content": content}

    return send


@pytest.mark.parametrize(
    ("messages", "effort"),
    [
        ([ASK], "high"),
        ([ASK, LOW], "low"),
        ([LOW, ASK], "low"),
        ([ASK, SAID, LOW, ASK], "low"),
        ([ASK, LOW, SAID, ASK], "low"),
        ([ASK, LOW, MAX], "max"),
        ([ASK, RULE, LOW], "low"),
        ([ASK, LOW, RULE, SAID, ASK], "low"),
        ([ASK, CALL, RESULT, LOW], "high"),
        ([ASK, MAX, CALL, RESULT, LOW], "max"),
        ([ASK, CALL, RESULT, LOW, SAID, ASK], "low"),
        ([ASK, CALL, NOTED_RESULT, LOW], "low"),
    ],
)
def test_the_effort_in_force(send, messages, effort):
    exchange, _ = send(*messages, **HIGH)
    assert exchange.effort == effort


def test_only_an_appended_effort_keeps_the_cache(send):
    first, _ = send(ASK)
    appended, _ = send(ASK, SAID, ASK, LOW)
    changed, _ = send(ASK, SAID, ASK, **HIGH)
    assert (first.effort, appended.cached_tokens, changed.cached_tokens) == (None, first.input_tokens, 0)


def test_thinking_is_bound_to_an_effort_message(send, emulator):
    emulator.script(Turn("Yes.", thinking="Hmm."))
    _, reply = send(ASK, LOW)
    send(ASK, LOW, reply, ASK)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        send(ASK, reply, ASK)


@pytest.mark.parametrize("model", ["opus-5", "fable-5-1", "mythos-5-1", "sonnet-5-5", "haiku-5-5", "opus-5-6"])
def test_the_models_that_take_an_effort_message(send, model):
    send(ASK, LOW, model=f"claude-{model}", thinking={"type": "adaptive"})


def test_bedrock_takes_it_on_fewer_models(post):
    body = {"max_tokens": 9, "messages": [ASK, LOW], "anthropic_beta": [BETA]}
    post("/model/anthropic.claude-opus-5-5/invoke", body)
    post("/model/anthropic.claude-opus-5/invoke", body, "messages.1.output_config: Extra inputs are not permitted")


def test_without_thinking_a_message_may_repeat_the_level(send):
    send(ASK, LOW | HIGH, model="claude-haiku-5-5", thinking={"type": "disabled"}, **HIGH)


@pytest.mark.parametrize(
    ("messages", "body", "words"),
    [
        ([ASK, LOW], {"betas": []}, "messages.1.output_config: Extra inputs are not permitted"),
        ([ASK, LOW], {"model": "claude-fable-5"}, "requires a model that supports per-turn effort"),
        ([ASK, LOW], {"model": "claude-sonnet-5"}, "requires a model that supports per-turn effort"),
        ([ASK, LOW], {"model": "claude-sonnet-4-6"}, "requires a model that supports per-turn effort"),
        ([ASK, LOW], {"thinking": {"type": "disabled"}, **HIGH}, "effort cannot change when thinking is disabled"),
        ([ASK, LOW], {"thinking": {"type": "between_tools"}}, "effort cannot change when thinking is disabled"),
        ([ASK, LOW | {"output_config": {}}], {}, "non-empty content"),
        ([ASK, LOW | {"output_config": {"format": {}}}], {}, "output_config.format: Extra inputs"),
        ([ASK, LOW | {"output_config": {"effort": "none"}}], {}, "does not support effort level"),
        ([LOW], {}, "at least one message"),
        ([ASK, SAID, LOW], {}, "prefill"),
        ([ASK, CALL, LOW, RESULT], {}, "without `tool_result`"),
        ([RULE, ASK], {}, "must follow a user turn"),
        ([ASK, SAID, LOW, RULE, ASK], {}, "must follow a user turn"),
        ([ASK, RULE, LOW, ASK], {}, "must follow a user turn"),
        ([ASK, RULE], {"model": "claude-opus-4-7"}, "not supported on this model"),
        ([ASK], {"tools": [GREP]}, "All tools cannot be deferred"),
        ([ASK], {"tools": [BM25, GREP | MARK]}, "cannot have both defer_loading=true and cache_control"),
        ([ASK], {"tools": [BM25, GREP], "model": "claude-opus-4-1"}, "does not support tool types"),
        ([ASK], {"tools": [GREP, BM25], "model": "claude-opus-4-1"}, "defer_loading: Extra inputs"),
        ([ASK], {"tools": [BM25 | {"name": "search"}]}, "name: Input should be"),
    ],
)
def test_refusals(send, messages, body, words):
    with pytest.raises(anthropic.BadRequestError, match=words):
        send(*messages, **body)


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_deferred_tool_joins_anywhere_for_nothing(send, emulator, place):
    tools = [BM25, GREP]
    emulator.script(Turn("Yes.", thinking="Hmm."))
    _, reply = send(ASK, tools=tools)
    before, _ = send(ASK, reply, ASK, tools=tools)
    tools.insert(place, LATE)
    after, _ = send(ASK, reply, ASK, tools=tools)
    assert after.input_tokens == after.cached_tokens == before.input_tokens


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("search", "query"), [(BM25, {"query": "grep"}), (REGEX, {"pattern": "grep"})])
def test_a_deferred_tool_is_searched_for_once(send, emulator, stream, search, query):
    tools = [search, GREP, LATE]
    emulator.script(Turn(tool_calls=[("grep", {"x": 1}, "a")], thinking="Hmm."), Turn(tool_calls=[("grep", {})]))
    first, reply = send(ASK, tools=tools, stream=stream)
    _, use, found, call = reply["content"]
    assert (use["type"], use["name"], use["input"]) == ("server_tool_use", search["name"], query)
    assert found["tool_use_id"] == use["id"]
    assert found["content"]["tool_references"] == [{"type": "tool_reference", "tool_name": "grep"}]
    assert call["input"] == {"x": 1}

    second, again = send(ASK, reply, RESULT, tools=tools)
    assert [block["type"] for block in again["content"]] == ["tool_use"]
    assert second.cached_tokens == first.input_tokens < 5100
    assert 500 < second.written_tokens < 1000

    edited, _ = send(ASK, reply, RESULT, tools=[search, GREP | {"description": "New."}])
    assert edited.cached_tokens == first.input_tokens
    with pytest.raises(anthropic.BadRequestError, match=r"Tool reference \\?'grep\\?' not found"):
        send(ASK, reply, RESULT, tools=[search, LATE])


def test_without_a_search_tool_the_call_comes_alone(send, emulator):
    emulator.script(Turn(tool_calls=[("grep", {})]))
    _, reply = send(ASK, tools=[GREP, LATE | {"defer_loading": False}])
    assert [block["type"] for block in reply["content"]] == ["tool_use"]


def test_a_server_can_refuse_the_message_and_take_the_top_level_effort(send, emulator):
    emulator.refuse({"role": "system", "output_config": ...}, "invalid beta flag")
    send(ASK, RULE, **HIGH)
    with pytest.raises(anthropic.BadRequestError, match="invalid beta flag"):
        send(ASK, LOW)
    assert not emulator.refusals
