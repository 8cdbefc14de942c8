"""OpenAI's configuration updates, developer messages and deferred tools, through the SDK."""

import openai
import pytest

from warmprefix_testing import Emulator, Turn

ASK = {"role": "user", "content": "word" * 2000}
SAID = {"role": "assistant", "content": "Yes."}
RULE = {"role": "developer", "content": "rule" * 1100}
LOW = {"type": "configuration_update", "reasoning": {"effort": "low"}}
MAX = LOW | {"reasoning": {"effort": "max"}}
CALL = {"type": "function_call", "call_id": "a", "name": "grep", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "found"}
SEARCH = {"type": "tool_search"}
SCHEMA = {"type": "object", "properties": {}, "description": "word" * 500}
GREP = {"type": "function", "name": "grep", "description": "Search.", "parameters": SCHEMA, "defer_loading": True}
LATE = GREP | {"name": "late"}
FILES = {"type": "namespace", "name": "files", "description": "Files.", "tools": [GREP]}
HIGH = {"reasoning": {"effort": "high"}}


@pytest.fixture
def emulator():
    return Emulator()


@pytest.fixture
def send(emulator):
    """Gives the exchange, and the output items as the SDK read them."""
    client = emulator.client("openai")

    def send(*items, stream=False, **body):
        body = {"model": "gpt-6-sol", "input": items, **body}
        if stream:
            events = list(client.responses.create(**body, stream=True))
            output = [event.item for event in events if event.type == "response.output_item.done"]
            added = [event.item for event in events if event.type == "response.output_item.added"]
            assert [item.type for item in added] == [item.type for item in output]
        else:
            output = client.responses.create(**body).output
        return emulator.exchanges[-1], [item.to_dict() for item in output]

    return send


@pytest.mark.parametrize(
    ("items", "effort"),
    [
        ([ASK], "high"),
        ([ASK, SAID, LOW, ASK], "low"),
        ([LOW, ASK, SAID, ASK], "low"),
        ([LOW, ASK, SAID, MAX, RULE, ASK], "max"),
        ([ASK, CALL, OUTPUT, LOW], "high"),
        ([MAX, ASK, CALL, OUTPUT, LOW], "max"),
        ([ASK, CALL, OUTPUT, LOW, ASK], "low"),
    ],
)
def test_the_effort_in_force(send, items, effort):
    exchange, _ = send(*items, **HIGH)
    assert exchange.effort == effort


def test_a_stored_update_stays_in_force(send):
    first, _ = send(LOW, ASK)
    second, _ = send(ASK, previous_response_id=first.response["id"])
    assert second.effort == "low"


@pytest.mark.parametrize("change", [LOW, RULE, {"type": "additional_tools", "role": "developer", "tools": [LATE]}])
def test_an_appended_change_keeps_the_cache(send, change):
    first, _ = send(ASK, tools=[SEARCH, GREP])
    second, _ = send(ASK, SAID, change, ASK, tools=[SEARCH, GREP])
    assert second.cached_tokens == first.input_tokens


@pytest.mark.parametrize(
    ("items", "body", "words"),
    [
        ([LOW, ASK], {"model": "gpt-5.6-sol"}, "not supported with this model"),
        ([LOW, ASK], {"model": "grok-4"}, "not supported with this model"),
        ([LOW, ASK], {"reasoning": {"mode": "pro"}}, "not supported with pro or tournament models"),
        ([LOW, ASK], {"truncation": "auto"}, "not supported with automatic truncation"),
        ([LOW, ASK], {"context_management": [{"type": "compaction"}]}, "not supported with automatic compaction"),
        ([LOW, MAX, ASK], {}, "Consecutive"),
        ([LOW | {"reasoning": {"effort": "minimal"}}, ASK], {}, "Unsupported value"),
        ([ASK], {"tools": [GREP]}, "Deferred tools require tools.tool_search"),
        ([ASK], {"tools": [FILES]}, "Deferred tools require tools.tool_search"),
        ([ASK], {"tools": [SEARCH]}, "requires at least one deferred tool"),
        ([ASK], {"tools": [SEARCH, GREP], "model": "gpt-5.1"}, "is not supported with gpt-5.1"),
        ([ASK], {"tools": [SEARCH, GREP], "model": "gpt-5.4-nano"}, "is not supported with gpt-5.4-nano"),
    ],
)
def test_refusals(send, items, body, words):
    with pytest.raises(openai.BadRequestError, match=words):
        send(*items, **body)


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ([GREP], [GREP | {"parameters": SCHEMA | {"description": "New."}}], True),
        ([GREP], [GREP | {"description": "New."}], False),
        ([GREP], [GREP, LATE], False),
        ([FILES], [FILES | {"tools": [GREP, LATE]}], True),
    ],
)
def test_deferred_names_and_descriptions_stay_in_the_prefix(send, before, after, kept):
    first, _ = send(ASK, tools=[SEARCH, *before])
    second, _ = send(ASK, tools=[SEARCH, *after])
    assert first.input_tokens < 2100
    assert second.cached_tokens == (first.input_tokens if kept else 0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tool", [GREP, FILES])
def test_a_deferred_tool_is_searched_for_once(send, emulator, stream, tool):
    tools = [SEARCH, tool, LATE]
    emulator.script(Turn(tool_calls=[("grep", {}, "a")], thinking="Hmm."), Turn(tool_calls=[("grep", {})]))
    first, output = send(ASK, tools=tools, stream=stream)
    thought, search, found, call = output
    assert (search["type"], search["execution"]) == ("tool_search_call", "server")
    assert (found["type"], found["tools"]) == ("tool_search_output", [tool])
    assert call["namespace"] == tool["name"]

    second, again = send(ASK, *output, OUTPUT, tools=tools)
    assert [item["type"] for item in again] == ["function_call"]
    assert second.cached_tokens == first.input_tokens
    assert second.written_tokens > 500

    del call["namespace"]
    with pytest.raises(openai.BadRequestError, match="Missing namespace for function_call"):
        send(ASK, thought, search, found, call, OUTPUT, tools=tools)


def test_the_server_does_not_run_a_clients_search(send, emulator):
    emulator.script(Turn(tool_calls=[("grep", {})]))
    _, output = send(ASK, tools=[SEARCH | {"execution": "client"}, GREP])
    assert [item["type"] for item in output] == ["function_call"]


def test_a_server_can_refuse_one_kind_of_item(send, emulator):
    emulator.refuse({"type": "configuration_update"}, "Invalid value: 'configuration_update'.")
    send(ASK, CALL, OUTPUT, **HIGH)
    with pytest.raises(openai.BadRequestError, match="Invalid value"):
        send(LOW, ASK)


def test_chat_completions_takes_only_a_system_message_after_every_result(emulator):
    def chat(*messages, **body):
        emulator.client("openai").chat.completions.create(model="gpt-5.5", messages=messages, **body)

    call = {"id": "a", "type": "function", "function": {"name": "grep", "arguments": "{}"}}
    calls = {"role": "assistant", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "a", "content": "found"}
    rule = RULE | {"role": "system"}
    chat(ASK, calls, result, rule, reasoning_effort="low")
    assert emulator.exchanges[-1].effort == "low"
    for messages, body in [([ASK, calls, rule, result], {}), ([LOW, ASK], {}), ([ASK], {"tools": [SEARCH]})]:
        with pytest.raises(openai.BadRequestError):
            chat(*messages, **body)
