"""Output formats, summaries, pings, checkpoints, prices, and markers on other people's bodies."""

import json

import openai
import pytest
from pydantic import BaseModel

from optimize.agents import optimized
from support import CHAT, RESPONSES, RULES, TOOLS
from warmprefix import Config, Conversation, Layer, Message, PromptCacheHint, ReplyError, Request, Text
from warmprefix.toolkit import Overflow, fingerprint
from warmprefix_openai import ChatCompletionsAdapter, ResponsesAdapter

CHAT_56 = "openai-chat:gpt-5.6-sol"
CLAUDE = "openai-chat:anthropic/claude-opus-5.5"
QWEN = "openai-chat:qwen/qwen3-coder-plus"
HOUR = {"type": "ephemeral", "ttl": "1h"}


def adapter_for(model, client=None, **cache):
    provider, _, name = model.partition(":")
    adapter = ResponsesAdapter if provider == "openai" else ChatCompletionsAdapter
    return adapter(name, client, Config(prompt_cache=cache))


def encode(model, texts=("hi",), hint=None, **fields):
    messages = tuple(Message(role="user", parts=(Text(text=text),)) for text in texts)
    hint = {"stable_prefix_key": "whole", "current_end": len(messages)} | (hint or {})
    adapter = adapter_for(model)
    return adapter.encode(
        Request(model=adapter.model, messages=messages, prompt_cache=PromptCacheHint(**hint), **fields)
    )


def markers(body):
    """The marker of each marked text."""
    items = body.get("input") or body["messages"]
    parts = [part for item in items if isinstance(item.get("content"), list) for part in item["content"]]
    found = {part["text"]: part.get("cache_control") or part.get("prompt_cache_breakpoint") for part in parts}
    return {text: marker for text, marker in found.items() if marker}


class Report(BaseModel):
    title: str
    urgent: bool = False


class Tally(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
@pytest.mark.parametrize(("kind", "strict"), [(Report, True), (Tally, False)])
def test_an_output_schema_is_strict_where_it_can_be(model, kind, strict):
    schema = kind.model_json_schema()
    assert adapter_for(model).output_support(schema, with_tools=True) == "prefix"
    body = encode(model, output=schema, options={"text": {"verbosity": "low"}} if model == RESPONSES else {})
    sent = body["text"]["format"] if model == RESPONSES else body["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]["required"]) == (strict, list(kind.model_fields))
    assert model == CHAT or body["text"]["verbosity"] == "low"


def test_other_servers_are_not_trusted_with_a_schema():
    assert adapter_for("openai-chat:deepseek-v4").output_support(Report.model_json_schema(), False) == "none"


@pytest.mark.parametrize(
    ("model", "fields", "choice"),
    [
        (RESPONSES, {}, "none"),
        (CHAT, {"masked_tools": ("edit",)}, "none"),
        (CHAT, {"tools": ()}, None),
        ("openai-chat:deepseek-v4", {}, None),
        ("openai:local", {}, None),
        ("openai-chat:deepseek-v4", {"forbid_calls": True}, "none"),
    ],
)
def test_a_summary_is_prose_and_forbids_calls_where_that_keeps_the_prefix(model, fields, choice):
    json_mode = {"type": "json_object"}
    options = {"text": {"format": json_mode}} if model.startswith("openai:") else {"response_format": json_mode}
    body = encode(model, plain_text=True, options=options | {"tool_choice": "required"}, **{"tools": TOOLS} | fields)
    assert body.get("tool_choice") == choice
    assert "json_object" not in json.dumps(body)
    assert "json_object" in json.dumps(options)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        (CHAT, {"max_tokens": 500, "n": 3, "prediction": {"content": "x"}}, {"max_completion_tokens": 16}),
        ("openai-chat:my-deployment", {"max_completion_tokens": 500}, {"max_completion_tokens": 16}),
        ("openai-chat:local", {}, {"max_tokens": 16}),
        (CLAUDE, {"thinking": {"type": "enabled", "budget_tokens": 2000}}, {"max_tokens": 2001}),
        (RESPONSES, {"background": True}, {"max_output_tokens": 16}),
    ],
)
def test_a_ping_is_valid_under_any_options(model, options, expected):
    body = encode(model, prewarm=True, options=options)
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n", "prediction", "background")
    assert {name: body[name] for name in limits if name in body} == expected


def test_stream_options_go_with_streams_only(emulator):
    chat = Conversation(CHAT, client=emulator.client(CHAT), options={"stream_options": {"include_usage": True}})
    chat.send("hi")
    assert "stream_options" not in emulator.exchanges[0].body


@pytest.mark.parametrize("model", [RESPONSES, CHAT_56, CLAUDE, QWEN])
def test_a_checkpoint_in_the_system_text(model):
    hint = {"stable_system_prompt": "Rules.\n\nTenant.", "shared_system_prompt": "Rules.", "shared_prefix_key": "part"}
    body = encode(model, hint=hint | {"dynamic_system_prompt": "Noon."})
    assert markers(body).keys() == {"Rules.", "Tenant.", "hi"}
    assert body["prompt_cache_key"] == "part"
    assert model != QWEN or [item["role"] for item in body["messages"]] == ["system", "user"]


def test_a_checkpoint_among_the_user_layers_outranks_the_other_stable_ends():
    hint = {"stable_system_prompt": "Rules.", "shared_system_prompt": "Rules.", "shared_end": 1, "stable_end": 2}
    assert markers(encode(RESPONSES, ("guide", "tenant", "hi"), hint)).keys() == {"guide", "tenant", "hi"}


@pytest.mark.parametrize("model", ["openai:local", "openai-chat:local"])
def test_a_checkpoint_adds_no_system_message_on_other_servers(model):
    whole = "Rules.\n\nTenant."
    plain = encode(model, hint={"stable_system_prompt": whole}, system=whole)
    assert encode(model, hint={"stable_system_prompt": whole, "shared_system_prompt": "Rules."}, system=whole) == plain


def test_a_prewarm_without_messages_writes_only_at_its_breakpoints():
    body = encode(RESPONSES, (), {"stable_system_prompt": "Rules."}, prewarm=True)
    assert body["prompt_cache_options"] == {"prewarm": True, "mode": "explicit"}


def test_a_branch_is_marked():
    assert markers(encode(RESPONSES, ("a", "b", "c"), {"branch_end": 1})).keys() == {"a", "c"}


@pytest.mark.parametrize("model", [RESPONSES, CHAT_56])
def test_an_ask_writes_its_history_and_not_its_question(model):
    body = encode(model, ("history", "question"), {"current_end": 1})
    assert (list(markers(body)), body["prompt_cache_options"]) == (["history"], {"mode": "explicit"})


@pytest.mark.parametrize(("model", "marked"), [(QWEN, True), ("openai-chat:qwen3-8b", False)])
def test_alibabas_hosted_models_get_five_minute_markers(model, marked):
    body = Conversation(model, mode="task", layers=[Layer(id="rules", render=RULES)]).preview("hi")
    assert list(markers(body).values()) == [{"type": "ephemeral"}] * 2 * marked


@pytest.mark.parametrize(
    ("model", "cache", "facts"),
    [
        (RESPONSES, {}, (922_000, 0.1, 1.25, 0.1, 86400)),
        ("openai:gpt-6.2-sol", {"openai_retention": "12h"}, (922_000, 0.05, 2.5, 0.05, 86400)),
        ("openai:gpt-5-mini", {}, (272_000, 0.1, 1.0, 0.1, 3600)),
        (CHAT, {"openai_retention": "24h"}, (1_000_000, 0.25, 1.0, 0.25, 86400)),
        (CLAUDE, {"anthropic_ttl": "1h"}, (1_000_000, 0.05, 2.0, 0.05, 3600)),
        ("openai-chat:local", {}, (None,) * 5),
    ],
)
def test_windows_prices_and_retention(model, cache, facts):
    adapter = adapter_for(model, **cache)
    terms = adapter.cache_terms(PromptCacheHint(), {})
    assert (adapter.profile.max_input_tokens, adapter.profile.read_price, *terms) == facts


def test_a_ping_that_may_pay_for_thinking_has_no_price():
    options = {"extra_body": {"reasoning": {"effort": "high"}}}
    assert adapter_for(CLAUDE).cache_terms(PromptCacheHint(), options).renewal_price is None


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (400, {"code": "context_length_exceeded", "message": "Too long."}, Overflow()),
        (400, {"message": "Input tokens exceed the configured limit of 272000 tokens."}, Overflow(272_000)),
        (
            400,
            {"message": "maximum context length is 8192 tokens. (9000 in the messages, 192 in the completion)"},
            Overflow(8000),
        ),
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 5000, "n_ctx": 4096}, Overflow(4096)),
        (400, {"metadata": {"raw": "prompt is too long: 9 tokens > 7 maximum"}}, Overflow(7)),
        (429, {"message": "maximum context length is 8192 tokens a minute"}, None),
        (400, {"message": "Invalid tool."}, None),
    ],
)
def test_overflow(emulator, status, error, expected):
    adapter = adapter_for(CHAT, emulator.client(CHAT))
    emulator.fail(status, "", body={"error": error})
    with pytest.raises(openai.APIStatusError) as caught:
        adapter.call(encode(CHAT))
    assert adapter.overflow(caught.value) == expected


def test_overflow_inside_a_200():
    adapter = adapter_for(RESPONSES)
    with pytest.raises(ReplyError) as caught:
        list(adapter.collector().read({"type": "error", "code": "context_length_exceeded", "message": "Too long."}))
    assert adapter.overflow(caught.value) == Overflow()


def foreign(model, *items, **fields):
    """Somebody else's body, marked. That may not change the prompt."""
    adapter = adapter_for(model)
    body = {"model": adapter.model, "input" if model.startswith("openai:") else "messages": list(items), **fields}
    marked = optimized("/v1/responses" if "input" in body else "/v1/chat/completions", body)
    keyed = body | {"prompt_cache_key": marked["prompt_cache_key"]}
    assert fingerprint(adapter.wire_format.segments(marked)) == fingerprint(adapter.wire_format.segments(keyed))
    return marked


def said(role, text, **marker):
    return {"role": role, "content": [{"type": "text", "text": text, **marker}] if marker else text}


SYSTEM = said("system", RULES)


@pytest.mark.parametrize("model", [RESPONSES, CHAT_56])
def test_a_foreign_body_gets_the_breakpoints_that_the_automatic_one_lacks(emulator, model):
    marked = foreign(model, SYSTEM, said("user", "a"), said("assistant", "b"), said("user", "c"))
    assert list(markers(marked)) == [RULES, "a"]
    assert "prompt_cache_options" not in marked
    assert adapter_for(model, emulator.client(model)).call(marked).usage


def test_a_foreign_bodys_own_choices_stand():
    own = [said("user", text, prompt_cache_breakpoint={"mode": "explicit"}) for text in "abc"]
    assert list(markers(foreign(CHAT_56, SYSTEM, *own))) == ["a", "b", "c"]
    assert not markers(foreign(CHAT_56, SYSTEM, prompt_cache_options={"mode": "explicit"}))
    assert foreign(CHAT, SYSTEM, prompt_cache_key="mine") == {
        "model": "gpt-4.1",
        "messages": [SYSTEM],
        "prompt_cache_key": "mine",
    }


def test_cache_control_on_a_foreign_body_keeps_the_budget_and_the_order():
    short = {"type": "ephemeral"}
    assert markers(foreign(CLAUDE, SYSTEM, said("user", "a"))) == {RULES: short, "a": short}
    around = foreign(CLAUDE, SYSTEM, said("user", "a", cache_control=HOUR), said("user", "b"))
    assert markers(around) == {RULES: HOUR, "a": HOUR}
    assert markers(foreign(CLAUDE, SYSTEM, said("user", "a"), cache_control=HOUR)) == {RULES: HOUR}
    tools = [{"type": "function", "function": {"name": name}, "cache_control": short} for name in "abc"]
    assert markers(foreign(CLAUDE, SYSTEM, said("user", "a"), tools=tools)) == {"a": short}


ODD_ITEMS = [
    {"type": "item_reference", "id": "msg_1"},
    {"type": "reasoning", "summary": [], "content": None},
    {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "", "stderr": ""}]},
    {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot"}},
    {"type": "mcp_call", "output": "text"},
    {"type": "additional_tools", "role": "developer", "tools": []},
    {"role": "assistant", "content": None, "tool_calls": [{"type": "custom", "custom": {"name": "a", "input": ""}}]},
    {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": ""}}]},
    {"role": "user", "content": []},
]


@pytest.mark.parametrize("model", [RESPONSES, CLAUDE])
def test_any_valid_body_is_cut_and_marked(model):
    items = ODD_ITEMS * 4
    marked = foreign(model, *items, tools=[{"type": "web_search"}], text=None)
    segments = adapter_for(model).wire_format.segments(marked)
    assert [segment.section for segment in segments].count("messages") == len(items)


def test_a_body_without_a_list_keeps_its_shape():
    body = {"model": "gpt-5.6-sol", "input": "hi", "instructions": "Rules."}
    marked = optimized("/v1/responses", body)
    assert marked == body | {"prompt_cache_key": marked["prompt_cache_key"]}
