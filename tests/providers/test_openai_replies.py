"""Failures, cut calls, usage and client-side tools."""

import asyncio
import json
import random

import httpx2
import pytest

from support import CHAT, RESPONSES, canned, event_stream, results
from warmprefix import Conversation, File, ReplyError
from warmprefix_openai import ChatCompletionsAdapter
from warmprefix_testing import Emulator

ERROR = {"message": "upstream is down", "code": "server_error"}


def completion(finish="stop", **message):
    return {"choices": [{"index": 0, "message": {"content": "half", **message}, "finish_reason": finish}]}


def response(*output, status="completed", **fields):
    return {"status": status, "output": list(output), **fields}


def send(chat):
    return chat.send("hi")


def asend(chat):
    return asyncio.run(chat.asend("hi"))


def stream(chat):
    with chat.stream("hi") as pieces:
        return pieces.reply


def astream(chat):
    async def read():
        async with chat.astream("hi") as pieces:
            return [piece async for piece in pieces]

    return asyncio.run(read())


def answered_with(model, way, **answer):
    emulator = Emulator()
    emulator.transport = httpx2.MockTransport(lambda request: httpx2.Response(200, **answer))
    return Conversation(model, client=emulator.client(model, asynchronous=way in (asend, astream)))


@pytest.mark.parametrize("way", [send, asend])
@pytest.mark.parametrize(
    ("model", "body", "said"),
    [
        (CHAT, {"error": ERROR}, "upstream is down"),
        (CHAT, {"error": "no such model"}, "no such model"),
        (CHAT, completion() | {"error": ERROR}, "upstream is down"),
        (CHAT, {"choices": [{"error": ERROR}]}, "upstream is down"),
        (CHAT, completion("error"), "error"),
        (CHAT, completion("insufficient_system_resource"), "insufficient"),
        (CHAT, {"choices": []}, "no choices"),
        (CHAT, [1], "base_url"),
        (RESPONSES, {"error": ERROR}, "upstream is down"),
        (RESPONSES, response(status="failed", error=ERROR), "upstream is down"),
        (RESPONSES, response(status="queued"), "background"),
        (RESPONSES, response(status="cancelled"), "cancelled"),
        (RESPONSES, {"detail": "Not Found"}, "Not Found"),
    ],
)
def test_a_failure_in_a_200_raises_and_keeps_nothing(model, body, said, way):
    chat = answered_with(model, way, json=body)
    with pytest.raises(ReplyError, match=said):
        way(chat)
    assert not chat.messages


@pytest.mark.parametrize("way", [stream, astream])
@pytest.mark.parametrize(
    ("model", "chunk", "said"),
    [
        (CHAT, {"choices": [{"delta": {"content": "half"}, "finish_reason": "error"}]}, "error"),
        (CHAT, {"choices": [{"delta": {}, "error": ERROR}]}, "upstream is down"),
        (CHAT, {"choices": [{"delta": {"content": "half"}}]}, "ended before"),
        (RESPONSES, {"type": "error", **ERROR}, "upstream is down"),
        (RESPONSES, {"type": "response.failed", "response": {"error": ERROR}}, "upstream is down"),
        (RESPONSES, {"type": "response.output_text.delta", "delta": "half"}, "ended before"),
    ],
)
def test_a_failure_in_a_stream_raises_and_keeps_nothing(model, chunk, said, way):
    chat = answered_with(model, way, text=event_stream(chunk), headers={"content-type": "text/event-stream"})
    with pytest.raises(ReplyError, match=said):
        way(chat)
    assert not chat.messages


@pytest.mark.parametrize("way", [send, asend, stream, astream])
@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_a_web_page_is_no_reply(model, way):
    with pytest.raises(ReplyError, match="base_url"):
        way(answered_with(model, way, html="<html>Sign in</html>"))


def test_a_failure_has_the_servers_code():
    with pytest.raises(ReplyError) as caught:
        send(answered_with(RESPONSES, send, json=response(status="failed", error=ERROR)))
    assert caught.value.code == "server_error"


def function_call(call_id, **fields):
    return {"type": "function_call", "call_id": call_id, "name": "write", "arguments": "{}", **fields}


CHAT_CALLS = [{"id": name, "function": {"name": "write", "arguments": ""}} for name in "ab"]


@pytest.mark.parametrize(
    ("model", "body", "flagged"),
    [
        (CHAT, completion("length", tool_calls=CHAT_CALLS), [False, True]),
        (CHAT, completion("content_filter", tool_calls=CHAT_CALLS), [False, True]),
        (CHAT, completion("tool_calls", tool_calls=CHAT_CALLS), [False, False]),
        (RESPONSES, response(function_call("a"), function_call("b"), status="incomplete"), [False, True]),
        (RESPONSES, response(function_call("a", status="incomplete")), [True]),
        (RESPONSES, response(function_call("a", status="completed"), status="incomplete"), [False]),
    ],
)
def test_a_call_that_was_cut_off_has_an_error(model, body, flagged):
    calls = send(answered_with(model, send, json=body)).tool_calls
    assert [call.error is not None for call in calls] == flagged


def usage_of(**figures):
    return ChatCompletionsAdapter("any").decode(completion() | {"usage": figures}).usage


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"total_tokens": 180}, (100, 80, 0, 0)),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 4}}, (100, 10, 0, 0)),
        ({"total_tokens": 174, "cached_tokens": 64, "reasoning_tokens": 64}, (100, 74, 64, 0)),
        ({"total_tokens": 3}, (100, 10, 0, 0)),
        ({"num_cached_tokens": 32}, (100, 10, 32, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 0}, "prompt_cache_hit_tokens": 64}, (100, 10, 64, 0)),
        ({"total_tokens": 110, "prompt_tokens_details": {"cached_tokens": 161}}, (261, 10, 161, 0)),
        ({"total_tokens": 160, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20}, (150, 10, 30, 20)),
        ({"prompt_tokens_details": {"cached_tokens": 95, "cache_write_tokens": 95}}, (100, 10, 0, 95)),
        ({"completion_tokens": "12", "prompt_tokens_details": {"cached_tokens": -1}}, (100, 12, 0, 0)),
    ],
)
def test_usage_in_other_dialects(figures, expected):
    usage = usage_of(**{"prompt_tokens": 100, "completion_tokens": 10} | figures)
    counts = usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, usage.cache_creation_input_tokens
    assert counts == expected


def test_no_usage_is_impossible():
    draw = random.Random(0)
    names = ("prompt_tokens", "completion_tokens", "total_tokens", "cached_tokens", "cache_write_tokens")
    for _ in range(2000):
        usage = usage_of(**{name: draw.choice([None, -1, 0, 5, 10, 15, 100, "?"]) for name in names})
        assert min(usage.output_tokens, usage.cached_input_tokens, usage.cache_creation_input_tokens) >= 0
        assert usage.cached_input_tokens + usage.cache_creation_input_tokens <= usage.input_tokens


CUSTOM = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c", "name": "sql", "input": "select 1"}
OPERATION = {"type": "delete_file", "path": "a.py"}
PATCH = {"type": "apply_patch_call", "id": "apc_1", "call_id": "c", "status": "completed", "operation": OPERATION}
SHELL = {"type": "shell_call", "id": "sh_1", "call_id": "c", "action": {"commands": ["ls"], "max_output_length": 99}}
TIMED_OUT = [{"stdout": "a", "stderr": "", "outcome": {"type": "timeout"}}]


def exited(code, stdout="", stderr=""):
    return [{"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": code}}]


@pytest.mark.parametrize(
    ("item", "name", "arguments", "result", "error", "answer"),
    [
        (CUSTOM, "sql", {"input": "select 1"}, "1", False, {"output": [{"type": "input_text", "text": "1"}]}),
        (PATCH, "apply_patch", OPERATION, "Done.", False, {"status": "completed", "output": "Done."}),
        (PATCH, "apply_patch", OPERATION, "No file.", True, {"status": "failed", "output": "No file."}),
        (SHELL, "shell", SHELL["action"], "a.py", False, {"output": exited(0, "a.py"), "max_output_length": 99}),
        (SHELL, "shell", SHELL["action"], "no", True, {"output": exited(1, stderr="no"), "max_output_length": 99}),
        (SHELL, "shell", SHELL["action"], TIMED_OUT, False, {"output": TIMED_OUT, "max_output_length": 99}),
    ],
)
def test_client_side_tools_are_calls_that_can_be_answered(item, name, arguments, result, error, answer):
    client, bodies = canned(RESPONSES, response(item), response())
    chat = Conversation(RESPONSES, client=client)
    reply = chat.send("go")
    (call,) = reply.tool_calls
    assert (reply.stop_reason, call.name, call.arguments, call.error) == ("tool_calls", name, arguments, None)

    chat = Conversation.loads(chat.dumps(), client=client)
    chat.send([call.result(result, error=error)])
    marker = ', "prompt_cache_breakpoint": {"mode": "explicit"}'
    sent = json.loads(json.dumps(bodies[1]["input"][-2:]).replace(marker, ""))
    assert sent == [item, {"type": f"{item['type']}_output", "call_id": "c", **answer}]


def sent_before_and_after_a_fallback(model, calling, done):
    """The bodies that answer a call, before and after a refusal strips the call of all that is the provider's own."""
    refusal = httpx2.Response(400, json={"error": {"code": "invalid_encrypted_content"}})
    answers = [httpx2.Response(200, json=calling), httpx2.Response(200, json=done), refusal]
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return answers.pop(0) if answers else httpx2.Response(200, json=done)

    server = Emulator()
    server.transport = httpx2.MockTransport(answer)
    chat = Conversation(model, client=server.client(model))
    (call,) = chat.send("go").tool_calls
    chat.send([call.result("Done.")])
    chat.send("And now?")
    return bodies[1], bodies[3]


@pytest.mark.parametrize("item", [CUSTOM, PATCH, SHELL])
def test_a_result_changes_its_item_when_its_call_does(item):
    bodies = sent_before_and_after_a_fallback(RESPONSES, response(item), response())
    before, after = ([each["type"] for each in body["input"] if "call_id" in each] for body in bodies)
    assert before == [item["type"], f"{item['type']}_output"]
    assert after == ["function_call", "function_call_output"]


def test_on_chat_a_changed_call_keeps_its_result():
    def completed(**message):
        return {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", **message}}]}

    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    bodies = sent_before_and_after_a_fallback(CHAT, completed(tool_calls=[custom]), completed(content="OK."))
    for body, call_type in zip(bodies, ["custom", "function"], strict=True):
        calling, result = body["messages"][2:4]
        assert [(call["id"], call["type"]) for call in calling["tool_calls"]] == [("c", call_type)]
        assert result == {"role": "tool", "tool_call_id": "c", "content": "Done."}


def test_a_file_in_a_shells_result_follows_it():
    chat = Conversation(RESPONSES, client=canned(RESPONSES, response(SHELL))[0])
    (call,) = chat.send("go").tool_calls
    result = call.result(["ok", File(media_type="image/png", url="https://a.test/a")])
    output, message = chat.preview([result])["input"][-2:]
    assert (output["output"], message["content"][0]["type"]) == (exited(0, "ok"), "input_image")


def test_another_model_sees_a_client_side_tool_as_a_function():
    chat = Conversation(RESPONSES, client=canned(RESPONSES, response(PATCH))[0])
    chat.send("go")
    chat.switch_model("openai:gpt-5.4")
    types = [item["type"] for item in chat.preview(results(chat))["input"]]
    assert types[-2:] == ["function_call", "function_call_output"]


def test_a_hosted_shell_is_the_servers_own():
    output = {"type": "shell_call_output", "call_id": "c", "output": exited(0)}
    chat = Conversation(RESPONSES, client=canned(RESPONSES, response(SHELL, output))[0])
    assert chat.send("go").tool_calls == []
    assert chat.preview("next")["input"][-3:-1] == [SHELL, output]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}},
        {"type": "mcp_approval_request", "id": "mcpr_1", "name": "pay", "arguments": "{}"},
        {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {}},
    ],
)
def test_an_item_that_cannot_be_answered_is_named_and_not_sent_back(item, caplog):
    chat = Conversation(RESPONSES, client=canned(RESPONSES, response(item))[0])
    assert chat.send("go").tool_calls == []
    assert item["type"] in caplog.text
    assert item["type"] not in json.dumps(chat.preview("next"))


def test_a_custom_tool_on_chat_completions():
    made = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    chat = Conversation(CHAT, client=canned(CHAT, completion("tool_calls", tool_calls=[made]))[0])
    (call,) = chat.send("go").tool_calls
    assert (call.name, call.arguments) == ("sql", {"input": "select 1"})
    assert chat.preview(results(chat))["messages"][-2]["tool_calls"] == [made]
