import json

import openai
import pytest

from support import CHAT, RESPONSES, RULES, calling, canned, event_stream, events, reads_all, results, sent, start
from warmprefix import Conversation, ConversationError, Layer, hookimpl
from warmprefix_openai import ChatCompletionsAdapter
from warmprefix_testing import Turn

CHAT_56 = "openai-chat:gpt-5.6-sol"
NO_REASONING = {"reasoning_effort": "none"}


def completion(usage=None, **message):
    return {"choices": [{"message": {"role": "assistant", "content": "OK", **message}}], "usage": usage}


def test_responses_is_stateless_and_replays_its_items(emulator):
    chat = start(emulator, RESPONSES)
    emulator.script(calling())
    chat.send("go")
    chat.send(results(chat))
    first, second = emulator.exchanges
    assert second.body["store"] is False
    assert not {"instructions", "previous_response_id"} & second.body.keys()
    assert second.body["input"][0]["role"] == "developer"
    assert second.body["input"][2:4] == first.response["output"]


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_the_routing_key(emulator, model):
    def key(**cache):
        return start(emulator, model, cache=cache).preview("hi")["prompt_cache_key"]

    chat = start(emulator, model)
    chat.send("hi")
    assert key() == chat.events[0].stable_prefix_key
    assert key(key="mine") == "mine"
    keys = {key(key="k" * 72), key(key="k" * 73), key(key="mine", scope="a"), key(key="mine", scope="b")}
    assert [len(found) for found in keys] == [64] * 4


@pytest.mark.parametrize(
    ("model", "chosen", "retention", "options"),
    [
        ("openai:gpt-4.1", None, "in_memory", None),
        ("openai-chat:gpt-5.4-mini", None, "in_memory", None),
        ("openai:gpt-5.5", None, None, None),
        ("openai:gpt-5.6-terra", None, None, None),
        ("openai:gpt-7", None, None, None),
        ("openai-chat:llama-4", None, None, None),
        ("openai:gpt-4.1", "24h", "24h", None),
        ("openai:gpt-4.1", "12h", "in_memory", None),
        (RESPONSES, "12h", None, {"ttl": "12h"}),
        (CHAT_56, "12h", None, None),
    ],
)
def test_a_long_retention_is_only_ever_the_users_choice(emulator, model, chosen, retention, options):
    start(emulator, model, mode="task", tools=[], cache={"openai_retention": chosen}).send("hi")
    body = emulator.exchanges[0].body
    assert (body.get("prompt_cache_retention"), body.get("prompt_cache_options")) == (retention, options)
    assert ("12h" in sent(emulator)) is (chosen == "12h" and "5.6" in model)


@pytest.mark.parametrize(("model", "options"), [(RESPONSES, {}), ("openai:gpt-6.2-sol", {}), (CHAT_56, NO_REASONING)])
def test_breakpoints_survive_a_wide_step_and_writes_are_counted(emulator, model, options):
    chat = start(emulator, model, Layer(id="guide", role="user", render="A guide."), options=options)
    emulator.script(calling(*["grep"] * 30, thinking=None))
    chat.send("go")
    usage = chat.send(results(chat)).usage
    assert reads_all(emulator)
    assert sent(emulator).count("prompt_cache_breakpoint") == 3
    assert usage.cache_creation_input_tokens == usage.input_tokens - usage.cached_input_tokens > 0


def test_without_history_only_the_stable_part_is_written(emulator):
    chat = start(emulator, RESPONSES, cache={"history": False})
    assert [chat.send(RULES).verdict for _ in range(2)] == ["cold", "hit"]
    assert emulator.exchanges[1].body["prompt_cache_options"] == {"mode": "explicit"}
    assert [e.written_tokens for e in emulator.exchanges] == [emulator.exchanges[1].cached_tokens, 0]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"message": "property 'prompt_cache_key' is unsupported"}}),
        (400, {"error": {"message": "Unrecognized request argument supplied: prompt_cache_key"}}),
        (400, [{"error": {"message": 'Unknown name "prompt_cache_key"'}}]),
        (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "prompt_cache_key"]}]}),
    ],
)
def test_a_refused_key_is_dropped_and_remembered_for_that_endpoint_and_model(emulator, status, body):
    def chat(model="openai-chat:llama-4", url="http://one.test/v1"):
        return start(emulator, model, client=emulator.client(model, base_url=url))

    emulator.fail(status, "", body=body)
    first = chat()
    with first.stream("hi") as stream:
        assert stream.reply.text
    for other in (chat(), chat(url="http://two.test/v1"), chat("openai-chat:qwen")):
        other.send("hi")
    assert ["prompt_cache_key" in e.body for e in emulator.exchanges] == [True, False, False, True, True]
    assert [event.feature for event in events(first, "cache.fallback")] == ["prompt_cache_key"]


def test_each_refused_field_is_dropped_in_turn(emulator):
    for field in ("prompt_cache_breakpoint", "prompt_cache_key"):
        emulator.refuse(field)
    chat = start(emulator, RESPONSES)
    chat.send("one")
    assert chat.send("two").verdict == "hit"
    assert [exchange.status for exchange in emulator.exchanges] == [400, 400, 200, 200]


def test_a_refused_field_of_the_users_own_is_their_error(emulator):
    emulator.refuse("prompt_cache_key")
    with pytest.raises(openai.BadRequestError):
        start(emulator, CHAT, options={"prompt_cache_key": "mine"}).send("hi")
    assert len(emulator.exchanges) == 1


def test_an_endpoint_that_refuses_a_user_message_after_a_result(emulator):
    chat = start(emulator, CHAT)
    emulator.script(calling())
    chat.send("go")
    chat.note("a note")
    emulator.fail(400, "Unexpected role 'user' after role 'tool'")
    chat.send(results(chat))
    last = emulator.exchanges[-1].body["messages"][-1]
    assert (last["role"], "a note" in last["content"]) == ("tool", True)


def test_claude_behind_a_gateway_gets_cache_control(emulator):
    chat = start(emulator, "openai-chat:anthropic/claude-opus-5.5", mode="task", cache={"anthropic_max_markers": 2})
    emulator.script(calling("grep", "read", "edit"))
    chat.send("go")
    chat.send(results(chat))
    assert reads_all(emulator)
    assert sent(emulator).count('"cache_control": {"type": "ephemeral", "ttl": "1h"}') == 2


@pytest.mark.parametrize(
    ("extra", "timings", "read", "written"),
    [
        ({"prompt_cache_hit_tokens": 2000, "prompt_cache_miss_tokens": 600}, None, 2000, 0),
        ({"prompt_tokens_details": {"cached_tokens": 2000, "cache_write_tokens": 400}}, None, 2000, 400),
        ({"prompt_tokens_details": {"cached_tokens": 0, "cache_creation_input_tokens": 400}}, None, 0, 400),
        ({"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}, None, 2000, 400),
        ({}, {"cache_n": 2000, "prompt_n": 600}, 2000, 0),
        ({"prompt_tokens_details": None}, None, None, 0),
    ],
)
def test_usage_of_compatible_servers(extra, timings, read, written):
    client, _ = canned(CHAT, completion({"prompt_tokens": 2600, "completion_tokens": 5} | extra) | {"timings": timings})
    usage = Conversation("openai-chat:any", client=client).send("hi").usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_observed) == (2600, 5, read is not None)
    assert (usage.cached_input_tokens, usage.cache_creation_input_tokens) == (read or 0, written)


def test_streamed_reasoning_and_vendor_fields_are_replayed():
    def delta(finish=None, **fields):
        return {"choices": [{"index": 0, "delta": {"role": "assistant", **fields}, "finish_reason": finish}]}

    detail, signed = {"type": "reasoning.text", "index": 0, "format": "f"}, {"google": {"thought_signature": "sig"}}
    client, bodies = canned(
        CHAT,
        event_stream(
            delta(reasoning_content="a", reasoning_details=[detail | {"text": "a"}]),
            delta(reasoning_content="b", reasoning_details=[detail | {"text": "b", "signature": "s"}]),
            delta(
                tool_calls=[
                    {"index": 0, "id": "x", "function": {"name": "f", "arguments": "{"}, "extra_content": signed}
                ]
            ),
            delta(tool_calls=[{"index": 0, "id": "", "function": {"arguments": "}"}}]),
            delta("stop", tool_calls=[{"index": 0, "id": "y", "function": {"name": "g", "arguments": "{}"}}]),
        ),
    )
    chat = Conversation("openai-chat:any", client=client)
    with chat.stream("hi") as stream:
        assert (stream.reply.stop_reason, stream.reply.usage.input_observed) == ("tool_calls", False)
    assert bodies[0]["stream_options"] == {"include_usage": True}
    assert chat.preview(results(chat))["messages"][2] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "ab",
        "reasoning_details": [detail | {"text": "ab", "signature": "s"}],
        "tool_calls": [
            {"id": "x", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": signed},
            {"id": "y", "type": "function", "function": {"name": "g", "arguments": "{}"}},
        ],
    }


def test_an_error_inside_a_200_is_named():
    client, _ = canned(CHAT, {"error": {"message": "upstream is down"}})
    with pytest.raises(ConversationError, match="upstream is down"):
        Conversation(CHAT, client=client).send("hi")


def test_the_chat_adapter_can_be_subclassed(emulator):
    class Sticky(ChatCompletionsAdapter):
        name = "sticky"

        def encode(self, request):
            body = super().encode(request)
            body["session_id"] = body.pop("prompt_cache_key")
            return body

    class Plugin:
        @hookimpl
        def register_adapters(self):
            return [Sticky]

    Conversation("sticky:m", client=emulator.client(CHAT), plugins=[Plugin()]).send("hi")
    assert len(json.loads(emulator.exchanges[0].content)["session_id"]) == 64


@pytest.mark.parametrize(
    ("model", "replayed"), [(CHAT, '{"cut'), (RESPONSES, '{"cut'), ("openai-chat:qwen", "{}"), ("openai:qwen", "{}")]
)
def test_malformed_arguments_are_not_replayed_to_servers_that_parse_them(emulator, model, replayed):
    chat = start(emulator, model)
    emulator.script(Turn(tool_calls=[("grep", '{"cut')]))
    chat.send("go")
    chat.send(results(chat))
    assert f'"arguments": {json.dumps(replayed)}' in sent(emulator)
