"""Models behind clouds and gateways, and the features that those refuse."""

import json

import anthropic
import httpx2
import pytest
from pydantic import create_model

from drives import every_drive, send, stream
from explain.loops import explain, verdicts
from support import ANTHROPIC, CHAT, RESPONSES, TOOLS, breaks, calling, canned, events, reads_all, results, sent, start
from warmprefix import Conversation, File, Layer, Tool
from warmprefix_record import Recorder, watch

CLAUDE_ON_CHAT = "openai-chat:anthropic/claude-opus-5.5"
plain_and_streamed = pytest.mark.parametrize("drive", [send, stream])


def gateway(emulator, refuse=lambda body: None, names=None):
    """Stands before the emulator. `refuse` gives an error's message or None, and `names` are rewritten."""
    inner = emulator.transport

    def answer(request):
        url, content = str(request.url), request.content.decode()
        if message := refuse(json.loads(content)):
            return httpx2.Response(400, json={"error": {"message": message}})
        for name, served in (names or {}).items():
            url, content = url.replace(name, served), content.replace(name, served)
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        return inner.handle_request(httpx2.Request("POST", url, headers=headers, content=content))

    emulator.transport = httpx2.MockTransport(answer)


def fallbacks(chat):
    return [event.feature for event in events(chat, "cache.fallback")]


def test_a_file_by_url_is_left_out_where_the_cloud_fetches_nothing(emulator):
    http = httpx2.Client(transport=emulator.transport)
    client = anthropic.AnthropicBedrock(aws_access_key="a", aws_secret_key="b", aws_region="x", http_client=http)
    picture = File(media_type="image/png", url="https://example.com/gate.png")
    emulator.script(calling())
    chat = Conversation("anthropic:us.anthropic.claude-opus-4-8", client=client, tools=TOOLS)
    chat.send(["Is it shut?", picture])
    chat.send(results(chat, picture))
    assert [event.feature for event in events(chat, "cache.fallback")] == ["file_urls"]
    assert sent(emulator).count("was left out") == 2


@pytest.mark.parametrize("model", ["openai:gpt-5.5", "openai:global.openai.gpt-5.5"])
def test_a_model_that_caches_in_large_steps_is_not_blamed_for_them(emulator, model):
    chat = Conversation(model, client=emulator.client(model), layers=[Layer(id="rules", render="word" * 3900)])
    assert [chat.send(text).verdict for text in ("One", "Two")] == ["cold", "hit"]


def test_a_beta_that_bedrock_refuses_without_naming_it_is_dropped_once(emulator):
    gateway(emulator, lambda body: body.get("anthropic_beta") and "invalid beta flag")
    http = httpx2.Client(transport=emulator.transport)
    client = anthropic.AnthropicBedrock(aws_access_key="a", aws_secret_key="b", aws_region="x", http_client=http)
    chat = start(emulator, "anthropic:us.anthropic.claude-opus-4-8", client=client)
    chat.send("one")
    for name in ("first", "second"):
        chat.set_tools([*TOOLS, Tool(name=name)])
        chat.send("more")
        assert name in [tool["name"] for tool in emulator.exchanges[-1].body["tools"]]
    assert fallbacks(chat) == ["tool_changes"]


@pytest.mark.parametrize("model", ["qwen3.6-plus", "qwen-max", "dashscope/qwen3-coder-flash"])
def test_hosted_qwen_gets_markers_and_its_writes_are_counted(emulator, model):
    usage = {"prompt_tokens": 3010, "prompt_tokens_details": {"cached_tokens": 0, "cache_creation_input_tokens": 3000}}
    choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": "Fine."}}
    client, bodies = canned(CHAT, {"choices": [choice], "usage": usage})
    assert start(emulator, f"openai-chat:{model}", client=client).send("hi").usage.cache_creation_input_tokens == 3000
    assert json.dumps(bodies).count("cache_control") == 2


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai-chat:anthropic/claude-haiku-4.5"])
def test_claudes_minimum_is_the_same_behind_a_gateway(emulator, model):
    chat = start(emulator, model, layers=[Layer(id="rules", render="Be kind. " * 900)])
    assert [chat.send(text).verdict for text in ("one", "two")] == ["too_short"] * 2
    assert emulator.exchanges[0].input_tokens > 1024


@pytest.mark.parametrize(("tools", "verdict"), [([], "prefix_changed"), (TOOLS, "hit")])
def test_only_claudes_first_tool_is_a_break(emulator, tools, verdict):
    chat = start(emulator, ANTHROPIC, tools=tools)
    chat.send("one")
    chat.set_tools([*tools, Tool(name="new")])
    assert chat.send("two").verdict == verdict
    assert [reason for reason, _ in breaks(chat)] == ([] if tools else ["tools"])
    assert chat.send("three").verdict == "hit"


@plain_and_streamed
@pytest.mark.parametrize(("model", "refusals"), [("gemini-3.8-flash", 0), ("models/gemini-4-neon", 0), ("house", 1)])
def test_another_models_call_is_signed_for_gemini_on_chat(emulator, drive, model, refusals):
    chat = start(emulator, ANTHROPIC)
    emulator.script(calling(), "Found.")
    chat.send("go")
    gateway(emulator, lambda body: "thought_signature" not in str(body) and "a call lacks a thought_signature")
    chat.switch_model(f"openai-chat:{model}", client=emulator.client(CHAT))
    assert drive(chat, results(chat)).text == "Found."
    assert fallbacks(chat).count("calls_without_signature") == refusals


@every_drive
@pytest.mark.parametrize("model", [ANTHROPIC, CLAUDE_ON_CHAT])
def test_a_refused_hour_leaves_five_minute_markers(emulator, drive, model):
    gateway(emulator, lambda body: "'ttl'" in str(body) and "cache_control.ttl: Extra inputs are not permitted")
    chat = start(emulator, model, mode="task")
    assert [drive(chat, text).verdict for text in ("one", "two")] == ["cold", "hit"]
    assert fallbacks(chat) == ["ttl"]
    assert {event.lifetime_seconds for event in events(chat, "model.request")} == {300}


@plain_and_streamed
@pytest.mark.parametrize(("name", "served"), [("2.5-flash", "3.5-flash-lite"), ("2.5-pro", "3.8-flash")])
def test_a_rerouted_gemini_takes_over_in_mid_turn(emulator, drive, name, served):
    gateway(emulator, names={name: served})
    chat = start(emulator, ANTHROPIC)
    emulator.script(calling(), "Found", "it.")
    chat.send("go")
    chat.switch_model(f"gemini:gemini-{name}", client=emulator.client("gemini"))
    assert [drive(chat, results(chat)).text, drive(chat).text] == ["Found", "it."]
    assert not emulator.refusals


@pytest.mark.parametrize("api", ["openai", "openai-chat"])
@pytest.mark.parametrize("seller", ["global.openai.", "openai/", "azure/"])
def test_gpt_gets_its_breakpoints_under_a_sellers_name(emulator, api, seller):
    gateway(emulator, names={seller + "gpt": "gpt"})
    chat = start(emulator, f"{api}:{seller}gpt-5.6-sol", tools=[])
    for question in ("Who?", "When?"):
        chat.ask(question)
    first, second = emulator.exchanges
    assert second.cached_tokens == first.written_tokens > 4000


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
@pytest.mark.parametrize(("model", "inside"), [("haiku-4-5", True), ("haiku-5-5", False), ("haiku-6", False)])
def test_a_haiku_that_distrusts_results_gets_its_note_outside(emulator, api, model, inside):
    chat = start(emulator, f"{api}:claude-{model}")
    emulator.script(calling())
    chat.send("go")
    chat.note("Leave billing alone.")
    chat.send(results(chat, "staged"))
    last = emulator.exchanges[-1].body["messages"][-1]
    if api == "anthropic":
        last = last["content"][-1]
    assert ("Leave billing alone." in str(last), "staged" in str(last)) == (True, inside)


@pytest.mark.parametrize("model", ["anthropic:claude-opus-5-6", "anthropic:claude-sonnet-6", CLAUDE_ON_CHAT])
def test_the_newest_claude_is_kept_warm_through_a_slow_tool(emulator, monkeypatch, model):
    monkeypatch.setattr("time.time", emulator.now)
    chat = start(emulator, model, plugins=["autopilot"])
    emulator.script(calling())
    chat.send("go")
    emulator.advance(8 * 60)
    assert chat.send(results(chat)).verdict == "hit"


Large = create_model("Large", unwieldy=(str, ...))
Small = create_model("Small", handy=(str, ...))
GRAMMAR = "The compiled grammar is too large, which would cause performance issues."


@plain_and_streamed
@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, CHAT])
def test_only_the_output_schema_that_was_refused_goes_in_a_note(emulator, drive, model):
    def has_field(body):
        return "json_schema" in str([body.get(name) for name in ("output_config", "text", "response_format")])

    gateway(emulator, lambda body: has_field(body) and "unwieldy" in str(body) and GRAMMAR)
    emulator.respond = lambda _: '{"unwieldy": "x", "handy": "x"}'
    chats = [start(emulator, model, output=output) for output in (Large, Large, Small)]
    assert [type(drive(chat, "go").parsed) for chat in chats] == [Large, Large, Small]
    assert [fallbacks(chat) for chat in chats] == [["schema"], [], []]
    assert [has_field(exchange.body) for exchange in emulator.exchanges] == [False, False, True]
    assert "unwieldy" in sent(emulator, 1)


@plain_and_streamed
@pytest.mark.parametrize("model", [ANTHROPIC, CLAUDE_ON_CHAT, "openai:anthropic/claude-opus-5.5"])
@pytest.mark.parametrize(
    "message",
    [
        GRAMMAR,
        "Too many strict tools (21). The maximum number of strict tools supported is 20.",
        "Schemas contains too many optional parameters (25)",
    ],
)
def test_only_the_strict_tools_that_were_refused_go_as_plain_ones(emulator, drive, model, message):
    def count_strict(body):
        return json.dumps(body).count('"strict": true')

    def with_strict_tools(count):
        return start(emulator, model, tools=[Tool(name=f"tool_{n}", strict=True) for n in range(count)])

    gateway(emulator, lambda body: count_strict(body) > 2 and message)
    chats = [with_strict_tools(count) for count in (21, 21, 2)]
    for chat in chats:
        drive(chat, "go")
    assert [len(fallbacks(chat)) for chat in chats] == [1, 0, 0]
    assert [count_strict(exchange.body) for exchange in emulator.exchanges] == [0, 0, 2]
    drive(chats[0], "more")
    assert not breaks(chats[0])


def test_an_output_schema_is_not_blamed_for_anothers_strict_tools(emulator):
    emulator.respond = lambda _: '{"handy": "x"}'
    gateway(emulator, lambda body: '"strict": true' in json.dumps(body) and "The compiled grammar is too large")
    start(emulator, ANTHROPIC, output=Small, tools=[Tool(name="large", strict=True)]).send("go")
    start(emulator, ANTHROPIC, output=Small, tools=[]).send("go")
    assert "output_config" in emulator.exchanges[-1].body


@pytest.mark.parametrize("name", ["haiku-writer", "fable-prod", "my-opus", "chatgpt-4o-latest"])
def test_a_name_that_only_holds_a_known_word_is_not_that_model(emulator, name):
    chat = start(emulator, f"openai-chat:{name}", output=Small)
    assert not any(field in json.dumps(chat.preview("go")) for field in ("cache_control", "response_format"))


def test_too_many_strict_tools_leave_the_output_schema_enforced(emulator):
    emulator.script('{"handy": "x"}')
    chat = start(emulator, ANTHROPIC, output=Small, tools=[Tool(name=f"tool_{n}", strict=True) for n in range(21)])
    emulator.fail(400, "Too many strict tools (21). The maximum number of strict tools supported is 20.")
    chat.send("go")
    assert fallbacks(chat) == ["strict_tools"]
    assert "output_config" in emulator.exchanges[-1].body


@pytest.mark.parametrize("model", [RESPONSES, CHAT])
def test_a_changed_service_tier_is_the_callers_change(emulator, tmp_path, model):
    client = watch(emulator.client(model), tmp_path / "calls")
    with start(emulator, model, client=client, plugins=[Recorder(tmp_path / "events")]) as chat:
        chat.send("one", options={"service_tier": "default"})
        emulator.drop_caches()
        assert chat.send("two", options={"service_tier": "priority"}).verdict == "prefix_changed"
        chat.send("three", options={"service_tier": "priority"})
    assert reads_all(emulator)
    for log in ("calls", "events"):
        assert verdicts(explain(tmp_path / log)) == ["cold", "prefix_changed", "hit"]


@pytest.mark.parametrize(
    ("model", "host", "asks"),
    [("grok-4.3", "a.invalid", True), ("house", "api.x.ai", True), ("gpt-5.6-sol", "a.invalid", False)],
)
def test_xai_is_asked_for_its_reasoning_beside_what_the_caller_includes(emulator, model, host, asks):
    client = emulator.client(RESPONSES, base_url=f"http://{host}/v1")
    Conversation(f"openai:{model}", client=client, options={"include": ["message.output_text.logprobs"]}).send("hi")
    expected = ["message.output_text.logprobs"] + ["reasoning.encrypted_content"] * asks
    assert emulator.exchanges[0].body["include"] == expected
