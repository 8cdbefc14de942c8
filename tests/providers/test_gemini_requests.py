"""Options, structured output, summaries, and what the adapter says of its model and its cache."""

import copy
import enum

import pydantic
import pytest
from google.genai import errors, types

from optimize.agents import optimized
from providers.gemini_support import Server, every_way, refusal, response, sdk_client, send
from support import GEMINI, RULES, TOOLS, breaks, events, start
from warmprefix import Config, ConfigError, Conversation, Layer, Message, PromptCacheHint, Request, Text, hookimpl
from warmprefix.toolkit import Attempt, Overflow, Policy, fingerprint
from warmprefix_gemini import GeminiAdapter

MODEL = "gemini-3.8-flash"
FORCED = {"tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["grep"]}}}
JSON = {"response_mime_type": "application/json"}


class Person(pydantic.BaseModel):
    name: str
    age: int


class Team(pydantic.BaseModel):
    motto: str
    lead: Person


class Colour(enum.Enum):
    RED = "red"


def request(**fields):
    messages = (Message(role="user", parts=(Text(text="go"),)),)
    return Request(model=MODEL, messages=messages, system=RULES, prompt_cache=PromptCacheHint(), **fields)


def one_spelling(value):
    if isinstance(value, dict):
        return {key.replace("_", "").lower(): one_spelling(item) for key, item in value.items()}
    return [one_spelling(item) for item in value] if isinstance(value, list) else value


def test_options_are_the_sdks_config_fields(emulator):
    options = {
        "thinking_config": types.ThinkingConfig(thinking_budget=0),
        "response_mime_type": "application/json",
        "response_schema": Person,
        "safety_settings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        "http_options": {"headers": {"x-own": "1"}},
    }
    start(emulator, GEMINI, options=options).send("hi")
    (exchange,) = emulator.exchanges
    assert exchange.body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": 0}
    assert list(exchange.body["generationConfig"]["responseJsonSchema"]["properties"]) == ["name", "age"]
    assert (len(exchange.body["safetySettings"]), exchange.headers["x-own"]) == (1, "1")


@pytest.mark.parametrize(
    ("options", "client_options"),
    [
        (JSON | {"response_schema": Team.model_json_schema()}, {}),
        (JSON | {"response_schema": types.Schema(type="OBJECT", properties={"z": {}, "a": {}})}, {}),
        ({"response_mime_type": "text/x.enum", "response_schema": Colour}, {}),
        ({"speech_config": "Kore"}, {}),
        ({"image_config": {"aspect_ratio": "1:1", "output_mime_type": "image/jpeg"}}, {}),
        ({"model_selection_config": {"feature_selection_preference": "BALANCED"}}, {}),
        ({"seed": 1}, {"extra_body": {"labels": {"team": "a"}}}),
        ({"seed": 1, "http_options": {"extra_body": {"generation_config": {"new": 2}}}}, {"extra_body": {"old": 1}}),
    ],
)
def test_options_reach_the_wire_as_through_the_bare_sdk(options, client_options):
    server = Server()
    client = sdk_client(server.transport, vertex=True, **client_options)
    given = copy.deepcopy(options)
    Conversation(GEMINI, client=client, options=given).send("go")
    assert given == options
    client.models.generate_content(model=MODEL, contents="go", config=given)
    ours, theirs = (one_spelling(body | {"systemInstruction": None}) for body in server.bodies)
    assert ours == theirs


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"max_tokens": 5}, "max_tokens"),
        ({"response_schema": {"type": "object", "oneOf": []}}, "response_json_schema"),
        ({"response_schema": {"$ref": "#/$defs/Missing"}}, "response_json_schema"),
        ({"tools": [len]}, "tools="),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(ConfigError, match=named):
        Server().chat().send("hi", options=options)


@pytest.mark.skipif("automatic_continuation" not in types.GenerateContentConfig.model_fields, reason="an older SDK")
@pytest.mark.parametrize(("options", "text"), [({}, "AB"), ({"automatic_continuation": False}, "A")])
def test_the_sdk_continues_a_long_reply_unless_told_not_to(options, text):
    first = response("A", finish="CONTINUATION")
    first["candidates"][0]["continuationToken"] = "QUJD"
    assert Server(first, response("B")).chat(options=options).send("go").text == text


@every_way
@pytest.mark.parametrize(("model", "in_field"), [(GEMINI, True), ("gemini:gemini-2.5-pro", False)])
def test_a_conversations_output_beside_tools(way, model, in_field):
    server = Server(response('{"name": "Ann", "age": 7}'))
    assert send(server.chat(model, tools=TOOLS, output=Person), way, "go").parsed == Person(name="Ann", age=7)
    (body,) = server.bodies
    field = {"responseMimeType": "application/json", "responseJsonSchema": Person.model_json_schema()}
    assert body["generationConfig"] == (field if in_field else {})
    assert ("integer" in str(body["contents"])) != in_field


def test_an_output_replaces_the_options_schema_and_yields_to_a_forced_call():
    adapter, schema = GeminiAdapter(MODEL), Person.model_json_schema()
    own = adapter.encode(request(output=schema, options=JSON | {"response_schema": {"type": "string"}}))
    assert own["generationConfig"] == {"responseMimeType": "application/json", "responseJsonSchema": schema}
    assert adapter.encode(request(output=schema, tools=TOOLS, options=FORCED))["generationConfig"] == {}


@pytest.mark.parametrize(
    ("options", "forbid_calls", "mode"), [({}, False, None), (FORCED, False, "AUTO"), (FORCED, True, "NONE")]
)
def test_plain_text_has_no_format_and_no_forced_call(options, forbid_calls, mode):
    options = options | JSON | {"response_schema": Person, "seed": 1}
    body = GeminiAdapter(MODEL).encode(
        request(tools=TOOLS, options=options, plain_text=True, forbid_calls=forbid_calls)
    )
    assert body["generationConfig"] == {"seed": 1}
    assert body.get("toolConfig") == (mode and {"functionCallingConfig": {"mode": mode}})


def test_a_summary_reads_a_cache_but_creates_none(emulator):
    config = Config(prompt_cache={"gemini_strategy": "explicit"})
    adapter = GeminiAdapter(MODEL, emulator.client(GEMINI), config)
    requests = [
        request(tools=TOOLS),
        request(tools=TOOLS, plain_text=True),
        request(tools=TOOLS, plain_text=True, forbid_calls=True),
    ]
    bodies = [adapter.attach(adapter.encode(each), each, Attempt(report=[].append)) for each in requests]
    assert ["cachedContent" in body for body in bodies] == [True, True, False]
    assert len(emulator.all_gemini_caches) == 1


def test_a_checkpoint_ends_a_part_of_the_system_instruction():
    layers = [Layer(id="a", priority=10, render="Rules.", checkpoint=True), Layer(id="b", priority=20, render="Acme.")]
    shared, own = Server().chat(layers=layers).preview("go")["systemInstruction"]["parts"]
    assert "Rules." in shared["text"]
    assert own["text"].startswith("Acme.")


@pytest.mark.parametrize(("strategy", "lifetime", "renewal"), [("explicit", 600, 1 / 9), ("implicit", 300, None)])
def test_lifetimes_and_prices_are_those_of_the_cache_that_a_request_used(emulator, strategy, lifetime, renewal):
    class Reading(Policy):
        @hookimpl
        def register_policies(self):
            return [self]

        def flow(self, step):
            yield step.send()
            self.renewal_price = step.renewal_price

    policy = Reading()
    chat = start(emulator, GEMINI, cache={"gemini_strategy": strategy}, plugins=[policy])
    chat.send("go")
    assert events(chat, "model.request")[0].lifetime_seconds == pytest.approx(lifetime, abs=5)
    assert policy.renewal_price == (renewal and pytest.approx(renewal, rel=0.001))


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize(
    ("strategy", "pause", "is_gone"),
    [("explicit", 500, False), ("explicit", 700, True), ("implicit", 3 * 3600, False), ("implicit", 25 * 3600, True)],
)
def test_changed_rules_are_tidied_once_the_cache_is_certainly_gone(
    emulator, monkeypatch, strategy, pause, is_gone, reloaded
):
    monkeypatch.setattr("time.time", emulator.now)
    language = ["French"]
    arguments = {"layers": [Layer(id="rules", render=lambda _: f"Answer in {language[-1]}. " * 1500)]}
    chat = start(emulator, GEMINI, cache={"gemini_strategy": strategy}, **arguments)
    chat.send("Hello")
    emulator.advance(pause)
    language.append("German")
    if reloaded:
        chat = Conversation.loads(chat.dumps(), client=emulator.client(GEMINI), **arguments)
    before = len(emulator.exchanges)
    chat.send("Again")
    assert [reason for reason, _ in breaks(chat)] == ["expired"] * is_gone
    bodies = str([exchange.body for exchange in emulator.exchanges[before:]])
    assert "German" in bodies
    assert not (is_gone and "French" in bodies)


@pytest.mark.parametrize(
    ("model", "window", "read_price"),
    [
        (MODEL, 1_048_576, 0.1),
        ("gemini-4-neon", 1_048_576, 0.05),
        ("gemini-2.5-flash-tts", None, None),
        ("x", None, None),
    ],
)
def test_what_is_not_known_of_a_model_is_none(model, window, read_price):
    adapter = GeminiAdapter(model)
    assert (adapter.profile.max_input_tokens, adapter.profile.read_price) == (window, read_price)


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1048576),
        (400, "The input token count exceeds the maximum number of tokens allowed 131072.", 131072),
        (
            400,
            "Unable to submit request because the input token count is 40000 but model only supports up to 32768",
            32768,
        ),
        (400, "Request contains an invalid argument.", None),
        (429, "Quota exceeded for metric: input token count, limit: 250000", None),
    ],
)
def test_an_overflow_is_recognised(status, message, expected):
    with pytest.raises(errors.ClientError) as caught:
        Server(refusal(message, status)).chat().send("go")
    assert GeminiAdapter(MODEL).overflow(caught.value) == (expected and Overflow(limit=expected))


def test_the_owner_of_a_cache_is_its_endpoint_and_key(emulator):
    clients = [emulator.client(GEMINI), emulator.client(GEMINI).aio, emulator.client(GEMINI, api_key="other")]
    first, same, other = (GeminiAdapter(MODEL, client).cache_owner for client in clients)
    assert first == same != other


def test_every_spelling_of_a_body_has_the_same_segments():
    tidy = {
        "systemInstruction": {"parts": [{"text": "Rules."}]},
        "tools": [{"functionDeclarations": [{"name": "f"}]}, {"googleSearch": {}}],
        "contents": [{"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "QUJD"}}]}],
    }
    loose = {
        "system_instruction": {"parts": {"text": "Rules."}},
        "tools": [{"function_declarations": {"name": "f"}}, {"google_search": {}}],
        "contents": {"parts": {"inline_data": {"data": "QUJD", "mime_type": "image/png"}, "text": None}},
        "tool_config": None,
    }
    wire_format = GeminiAdapter(MODEL).wire_format
    assert fingerprint(wire_format.segments(loose)) == fingerprint(wire_format.segments(tidy))
    assert {segment.section for segment in wire_format.segments({"cachedContent": "c"})} == {"settings"}
    assert optimized(f"/v1beta/models/{MODEL}:generateContent", loose) == loose
