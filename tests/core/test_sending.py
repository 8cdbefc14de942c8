import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from drives import asend, astream, send, stream
from support import ANTHROPIC, MODELS, RULES, breaks, calling, events, reads_all, requests, results, sent, start
from warmprefix import ConfigError, Conversation, ConversationError, File, Layer, ToolResult, Usage
from warmprefix_testing import Emulator, Turn

every_model = pytest.mark.parametrize("model", MODELS)


@every_model
@pytest.mark.parametrize(
    ("drive", "asynchronous"),
    [(send, False), (stream, False), (asend, True), (astream, True), (asend, False), (astream, False)],
)
def test_a_tool_loop_with_thinking(emulator, model, drive, asynchronous):
    chat = start(emulator, model, asynchronous=asynchronous)
    emulator.script(calling("grep", "read"), Turn(text="All done, thank you.", thinking="Finished."))
    reply = drive(chat, "go")
    assert (reply.stop_reason, reply.verdict) == ("tool_calls", "cold")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [
        (n, {"path": "a.py"}) for n in ("grep", "read")
    ]
    reply = drive(chat, results(chat))
    assert (reply.text, reply.stop_reason, reply.verdict) == ("All done, thank you.", "stop", "hit")
    assert not type(reply.raw).__module__.startswith(("warmprefix", "builtins"))
    drive(chat, "more")
    assert reads_all(emulator)
    truth = [
        sum(getattr(e, name) for e in emulator.exchanges) for name in ("input_tokens", "cached_tokens", "output_tokens")
    ]
    assert [chat.usage.input_tokens, chat.usage.cached_input_tokens, chat.usage.output_tokens] == truth


@every_model
def test_images_and_files(emulator, model, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\xff\xfe\xfb")
    image, pdf = File.from_path(tmp_path / "a.png"), File(media_type="application/pdf", data=b"%PDF-1", name="a.pdf")
    chat = start(emulator, model)
    emulator.script(calling())
    (call,) = chat.send([image, "", pdf, File(media_type="image/png", url="https://example.com/b.png")]).tool_calls
    chat = Conversation.loads(chat.dumps(), client=emulator.client(model))
    assert chat.send(call.result(["a screenshot", image])).verdict == "hit"
    assert [sent(emulator).count(text) for text in (image.base64, pdf.base64, "example.com/b.png")] == [2, 1, 1]


@every_model
def test_preview_is_the_posted_body_and_changes_nothing(emulator, model):
    emulator.strict = model != ANTHROPIC  # Its present API version refuses a temperature.
    chat = start(emulator, model, options={"temperature": 0.5})
    chat.send("one")
    chat.note("queued")
    saved = chat.dumps()
    chat.preview("two").get("tools")[0].clear()
    body = chat.preview("two")
    assert chat.dumps() == saved
    chat.send("two")
    assert body == emulator.exchanges[-1].body
    assert '"temperature": 0.5' in sent(emulator)


@every_model
@pytest.mark.parametrize("drive", [send, stream, asend, astream])
def test_an_sdk_error_reaches_the_caller_and_changes_nothing(emulator, model, drive):
    chat = start(emulator, model, Layer(id="todo", priority=900, render="todo"))
    chat.note("queued")
    before = chat.dumps()
    emulator.fail(400, "Something else is wrong")
    with pytest.raises(Exception, match="Something else") as caught:
        drive(chat, "hi")
    assert type(caught.value).__module__.startswith(("anthropic", "openai", "google"))
    assert chat.dumps() == before
    [event] = chat.events
    assert (event.type, event.error, event.status) == ("model.error", type(caught.value).__name__, 400)
    assert event.new_segments
    assert "Something" not in event.model_dump_json()
    drive(chat, "hi")
    assert emulator.exchanges[0].content == emulator.exchanges[1].content


@every_model
def test_an_abandoned_or_cut_stream_keeps_only_its_cost(emulator, model):
    chat = start(emulator, model)
    emulator.script(*["A reply that comes in several pieces."] * 2)
    with chat.stream("hi") as pieces:
        next(iter(pieces))
    with pytest.raises(ConversationError, match="nothing was kept"):
        _ = pieces.reply
    emulator.cut_stream(1)
    with pytest.raises(Exception, match=r"(?i)connection|stream|peer"):
        stream(chat, "hi")
    assert (chat.messages, chat.usage.incomplete_requests) == ((), 2)


def test_a_cancelled_call_keeps_nothing(emulator):
    entered, release = threading.Event(), threading.Event()
    emulator.respond = lambda _: (entered.set(), release.wait(10), "late")[-1]
    chat = start(emulator, ANTHROPIC)

    async def cancel():
        task = asyncio.create_task(chat.asend("hi"))
        await asyncio.to_thread(entered.wait, 10)
        task.cancel()
        await asyncio.wait([task])
        release.set()

    asyncio.run(cancel())
    assert chat.messages == ()
    assert chat.send("again").text == "late"


def test_two_sends_at_once_raise_and_a_note_in_flight_is_kept(emulator):
    chat = start(emulator, ANTHROPIC)
    with chat.stream("one") as pieces:
        with pytest.raises(ConversationError, match="in flight"):
            chat.send("two")
        chat.note("during")
        assert pieces.reply.text
    chat.send("two")
    assert ["during" in sent(emulator, n) for n in (0, 1)] == [False, True]


def test_async_calls_render_off_the_loop(emulator):
    threads = []
    chat = start(
        emulator,
        ANTHROPIC,
        Layer(id="x", render=lambda _: threads.append(threading.current_thread())),
        asynchronous=True,
    )
    asend(chat, "hi")
    assert threads != [threading.current_thread()]
    with pytest.raises(ConversationError, match="Use asend"):
        chat.send("hi")


@every_model
def test_user_text_cancels_open_calls(emulator, model):
    chat = start(emulator, model)
    emulator.script(calling("grep", "read"))
    first, _ = chat.send("go").tool_calls
    assert chat.send(["Stop.", first.result("found")]).verdict == "hit"
    assert [(result.error, "cancelled" in result.text) for result in chat.messages[2].tool_results] == [
        (False, False),
        (True, True),
    ]


@pytest.mark.parametrize(
    ("input", "message"),
    [
        (ToolResult(call_id="nope", content="x"), "'nope' answers no open tool call"),
        (" ", "empty"),
        ([], "empty"),
        (None, "nothing to continue"),
        ({"role": "user"}, "Cannot send a dict"),
    ],
)
def test_bad_input_is_refused_before_sending(emulator, input, message):
    with pytest.raises(ConversationError, match=message):
        start(emulator, ANTHROPIC).send(input)
    assert not emulator.exchanges


def test_options_cannot_replace_the_prompt(emulator):
    with pytest.raises(ConfigError, match="'system'"):
        start(emulator, ANTHROPIC).send("hi", options={"system": "mine"})


@every_model
def test_an_empty_reply_does_not_wedge_the_conversation(emulator, model):
    chat = start(emulator, model)
    emulator.script(Turn(thinking="Nothing to say."), Turn())
    assert [chat.send("hi").verdict for _ in range(3)] == ["cold", "hit", "hit"]


@every_model
def test_ask_reads_the_prefix_keeps_nothing_and_adds_to_usage(emulator, model):
    chat = start(emulator, model)
    emulator.script(calling())
    chat.send("go")
    chat.note("queued")
    messages = chat.messages
    with ThreadPoolExecutor(8) as pool:
        verdicts = set(pool.map(lambda n: chat.ask(f"question {n}").verdict, range(16)))
    assert verdicts == {"hit"}
    assert all(reads_all(emulator, n, 0) for n in range(1, 17))
    assert chat.messages == messages
    assert chat.usage.input_tokens == sum(exchange.input_tokens for exchange in emulator.exchanges)
    chat.send(results(chat))
    assert ("queued" in sent(emulator), "question" in sent(emulator)) == (True, False)


@every_model
def test_disabled_sends_no_cache_control_and_still_reads_usage(emulator, model):
    chat = start(emulator, model, cache={"enabled": False, "gemini_strategy": "explicit"})
    replies = [chat.send("hi"), chat.send("again")]
    assert not any("cache" in exchange.content.decode().lower() for exchange in emulator.exchanges)
    assert [reply.verdict for reply in replies] == ["disabled"] * 2
    assert replies[1].usage.cached_input_tokens == emulator.exchanges[1].cached_tokens
    assert replies[1].usage.input_tokens == emulator.exchanges[1].input_tokens


@every_model
@pytest.mark.parametrize("drive", [send, stream])
def test_a_reply_without_cache_fields_is_unknown_not_zero(model, drive):
    emulator = Emulator(report_cache=False)
    reply = drive(start(emulator, model), "hi")
    assert (reply.verdict, reply.usage.cache_observed) == ("unreported", False)
    assert (reply.usage.input_observed, reply.usage.output_observed) == (True, True)
    assert reply.usage.total_tokens == emulator.exchanges[0].input_tokens + emulator.exchanges[0].output_tokens


def test_the_ratio_stays_true_under_addition():
    seen = Usage(input_tokens=9980, cached_input_tokens=8780, cache_creation_by_ttl={300: 200})
    total = sum([seen, Usage(input_tokens=50_000), seen])
    assert (total.cache_hit_ratio, total.input_tokens) == (8780 / 9980, 69_960)
    assert total.cache_creation_by_ttl == {300: 400}
    assert Usage.model_validate_json(total.model_dump_json()) == total


@every_model
def test_verdicts(emulator, model):
    short = start(emulator, model, layers=[])
    assert [short.send("hi").verdict for _ in range(2)] == ["too_short"] * 2
    assert short.send(RULES).verdict == "cold"
    chat = start(emulator, model)
    assert [chat.send("hi").verdict for _ in range(2)] == ["cold", "hit"]
    emulator.advance(1900)
    assert chat.send("hi").verdict == "expired"
    emulator.drop_caches()
    assert chat.send("hi").verdict == "provider_miss"


@pytest.mark.parametrize(
    ("model", "options", "setting"),
    [
        (ANTHROPIC, {"tool_choice": {"type": "none"}}, "tool_choice"),
        (MODELS[1], {"reasoning": {"effort": "low"}}, "reasoning_effort"),
    ],
)
def test_a_changed_setting_is_a_declared_break(emulator, model, options, setting):
    chat = start(emulator, model)
    chat.send("one")
    outside_the_prefix = {"max_tokens": 100} if model == ANTHROPIC else {"temperature": 1}
    assert chat.send("two", options=outside_the_prefix).verdict == "hit"
    assert chat.send("three", options=options).verdict == "prefix_changed"
    (event,) = events(chat, "ctx.prefix.break")
    assert (event.declared, event.reason, event.location.setting) == (True, "settings", setting)


def test_an_undeclared_break_is_located_and_the_request_still_goes(emulator):
    from warmprefix import hookimpl
    from warmprefix_anthropic import AnthropicAdapter

    class Stamping(AnthropicAdapter):
        def encode(self, request):
            body = super().encode(request)
            return body | {"system": [{"type": "text", "text": str(len(emulator.exchanges))}, *body["system"]]}

    class Plugin:
        @hookimpl
        def register_adapters(self):
            return [Stamping]

    chat = start(emulator, ANTHROPIC, plugins=[Plugin()])
    emulator.script(calling())
    chat.send("one")
    assert chat.send(results(chat)).verdict == "prefix_changed"
    assert breaks(chat) == [("unknown", "system")]
    assert not events(chat, "ctx.prefix.break")[0].declared


def test_events_hold_no_text_and_only_new_hashes(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="todo", priority=900, render="SECRET"))
    chat.note("SECRET")
    for _ in range(5):
        chat.send("SECRET")
    text = json.dumps([event.model_dump(mode="json") for event in chat.events])
    assert ("SECRET" in text, "Rule 1" in text) == (False, False)
    assert [len(event.new_segments) for event in events(chat, "model.request")][1:] == [2] * 4


def test_scope_is_part_of_the_key(emulator):
    chats = [start(emulator, ANTHROPIC, cache={"scope": scope}) for scope in ("a", "a", "b")]
    keys = [chat.send("hi") and chat.events[0].stable_prefix_key for chat in chats]
    assert keys[0] == keys[1] != keys[2]
    assert len(bytes.fromhex(keys[0])) == 32


def test_close_leaves_the_users_client_open(emulator):
    client = emulator.client(ANTHROPIC)
    with start(emulator, ANTHROPIC, client=client) as chat:
        chat.send("hi")
    with pytest.raises(ConversationError, match="closed"):
        chat.send("again")
    assert not client.is_closed()
    assert len(requests(emulator)) == 1


@every_model
def test_history_from_openai_chat_messages(emulator, model):
    call = {"id": "functions.grep:0", "type": "function", "function": {"name": "grep", "arguments": "{}"}}
    history = [
        {"role": "system", "content": "Old system."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": ""},
        {"role": "assistant", "content": "Again.", "tool_calls": [call]},
        {"role": "user", "content": "Never mind."},
        {"role": "assistant", "tool_calls": [call]},
    ]
    chat = start(emulator, model, history=history)
    chat.send(results(chat))
    assert chat.send("more").verdict == "hit"
    assert all(text in sent(emulator) for text in ("Old system.", "AAAA", "cancelled"))


@pytest.mark.parametrize(
    "bad", [{"role": "tool", "tool_call_id": "x", "content": ""}, {"content": "hi"}, {"role": "robot"}, "hi"]
)
def test_bad_history_is_named_by_position(bad):
    with pytest.raises(ConversationError, match="Message 1 of the history"):
        Conversation(ANTHROPIC, history=[{"role": "user", "content": "hi"}, bad])
