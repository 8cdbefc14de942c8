"""Which text of a reply is its structured output, and replies that are void."""

import json

import pytest
from pydantic import BaseModel

from providers import anthropic_support as claude
from providers import gemini_support as gemini
from support import CHAT, RESPONSES, canned, event_stream
from warmprefix import Conversation, OutputError
from warmprefix_anthropic import import_history

VOID = "schema_enforcement_failed"
DRAFT, ANSWER = '{"amount": 1}', '{"amount": 3}'
plain_and_streamed = claude.plain_and_streamed


class Total(BaseModel):
    amount: int


def said(text, phase=None):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{phase}", "role": "assistant", "content": content, "phase": phase}


def responses_chat(way, *output, **fields):
    answer = {"status": "completed", "output": list(output), **fields}
    if way == "stream":
        answer = event_stream({"type": "response.completed", "response": answer})
    return Conversation(RESPONSES, client=canned(RESPONSES, answer)[0], output=Total)


@plain_and_streamed
@pytest.mark.parametrize(
    "output",
    [
        [said("Let me add.", "commentary"), said(ANSWER, "final_answer")],
        [said(DRAFT, "commentary"), said(ANSWER)],
        [said(ANSWER, "final_answer"), said(DRAFT, "commentary")],
        [said("Let me add."), said(ANSWER)],
        [said(ANSWER[:5]), said(ANSWER[5:])],
    ],
)
def test_commentary_is_no_output_but_goes_back(way, output):
    chat = responses_chat(way, *output)
    assert claude.send(chat, way, "go").parsed == Total(amount=3)
    replayed = [item for item in chat.preview("next")["input"] if item.get("role") == "assistant"]
    assert [(item["content"], item.get("phase")) for item in replayed] == [(m["content"], m["phase"]) for m in output]


def test_commentary_alone_is_no_output():
    with pytest.raises(OutputError, match="holds no output"):
        _ = responses_chat("send", said(DRAFT, "commentary")).send("go").parsed


@claude.every_way
@pytest.mark.parametrize("before", ["Let me search.", DRAFT])
def test_text_before_a_server_tool_is_no_output(way, before):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sum"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    answer = claude.response(claude.text(before), search, found, claude.text(ANSWER[:5]), claude.text(ANSWER[5:]))
    code = {"executableCode": {"language": "PYTHON", "code": "1 + 2"}}
    by_claude = claude.send(claude.Server(answer).chat(way, output=Total), way, "go")
    by_gemini = gemini.send(gemini.Server(gemini.response(before, code, ANSWER)).chat(output=Total), way, "go")
    assert by_claude.parsed == by_gemini.parsed == Total(amount=3)
    assert by_claude.text == by_gemini.text == before + ANSWER


def check_is_void(chat, reply):
    assert (reply.stop_reason, reply.message.parts, list(chat.pending_calls)) == (VOID, (), [])
    assert (chat.usage.input_tokens, chat.usage.output_tokens, chat.usage.incomplete_requests) == (5, 7, 0)
    assert "plenty" not in chat.dumps() + json.dumps(chat.preview("again"))
    with pytest.raises(OutputError, match=VOID):
        _ = reply.parsed


@claude.every_way
def test_a_void_reply_is_billed_and_left_out(way):
    answer = claude.response(claude.thinking(), claude.text("plenty"), claude.call(input={"path": "plenty"}), stop=VOID)
    chat = claude.Server(answer).chat(way, output=Total)
    check_is_void(chat, claude.send(chat, way, "go"))
    assert claude.send(chat, way, "again").text == "OK."


def test_a_void_reply_announces_no_call_and_is_not_imported():
    answer = claude.response(claude.call(), stop=VOID)
    with claude.Server(answer).chat().stream("go") as stream:
        assert [event for event in stream.events() if event.call] == []
    assert import_history([answer | {"role": "assistant"}]) == []


@plain_and_streamed
@pytest.mark.parametrize("ending", [{"finish_reason": VOID}, {"finish_reason": "stop", "native_finish_reason": VOID}])
def test_a_void_reply_behind_a_gateway(way, ending):
    message = {"content": "plenty", "tool_calls": [{"id": "a", "function": {"name": "plenty", "arguments": "{}"}}]}
    usage = {"prompt_tokens": 5, "completion_tokens": 7}
    answer = {"choices": [{"message": message, **ending}], "usage": usage}
    if way == "stream":
        answer = event_stream({"choices": [{"delta": message}]}, {"choices": [{"delta": {}, **ending}], "usage": usage})
    chat = Conversation(CHAT, client=canned(CHAT, answer)[0], output=Total)
    check_is_void(chat, claude.send(chat, way, "go"))

    usage = {"input_tokens": 5, "output_tokens": 7}
    chat = responses_chat(way, said("plenty"), status="incomplete", incomplete_details={"reason": VOID}, usage=usage)
    check_is_void(chat, claude.send(chat, way, "go"))
