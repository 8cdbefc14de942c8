"""What the core does with an adapter's optional methods."""

import pytest

from support import GEMINI, MODELS, RULES, TOOLS, breaks, calling, events
from warmprefix import (
    Adapter,
    Config,
    Conversation,
    Layer,
    Message,
    Opaque,
    Reply,
    Text,
    Tool,
    ToolCall,
    Usage,
    hookimpl,
)
from warmprefix.toolkit import CacheFallback, ReplyUsage, WireFormat, find_adapter, judge


class Scripted(Adapter):
    """Its client is a list of what each call gives or raises."""

    name = "scripted"

    def encode(self, request):
        return {"parts": [part.model_dump() for message in request.messages for part in message.parts]}

    def call(self, body):
        answer = self.client.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def decode(self, raw):
        return raw


def reply(*parts, read=0, size=10_000):
    message = Message(role="assistant", parts=parts or [Text(text="ok")])
    return Reply(message=message, usage=Usage(input_tokens=size, cached_input_tokens=read))


def plugin(adapter):
    class Plugin:
        @hookimpl
        def register_adapters(self):
            return [adapter]

    return Plugin()


def on(adapter, *answers, **arguments):
    return Conversation("scripted:x", client=list(answers), plugins=[plugin(adapter)], **arguments)


@pytest.mark.parametrize(("read", "verdict"), [(8000, "hit"), (7999, "provider_miss")])
def test_a_hit_reads_four_fifths_of_the_last_request(read, verdict):
    usage = Usage(input_tokens=12_000, cached_input_tokens=read)
    assert judge(usage, broke=False, expected=10_000, expired=False) == verdict
    chat = on(Scripted, reply(), reply(read=read, size=12_000))
    assert [chat.send(text).verdict for text in ("one", "two")] == ["cold", verdict]


def test_an_equal_copy_from_attach_changes_no_verdict():
    class Copying(Scripted):
        def attach(self, body, request, attempt):
            return dict(body)

    chat = on(Copying, reply(), reply(read=5))
    assert [chat.send(text).verdict for text in ("one", "two")] == ["cold", "provider_miss"]


class Marking(Scripted):
    def encode(self, request):
        return super().encode(request) | {"marks": "marks" not in request.prompt_cache.refused}

    def recover(self, error):
        return CacheFallback(feature="marks", reason="refused") if "marks" in str(error) else None


def test_a_refusal_is_kept_only_if_the_retry_works():
    chat = on(Marking, OSError("marks"), OSError("the real cause"), OSError("marks"), reply())
    with pytest.raises(OSError, match="the real cause"):
        chat.send("one")
    assert chat.preview("one")["marks"]
    chat.send("one")
    assert not chat.preview("two")["marks"]


def test_provider_blocks_that_are_refused_go_for_good():
    class Refusing(Scripted):
        def recover(self, error):
            return CacheFallback(feature="provider_blocks", reason="stale")

    chat = on(Refusing, reply(Opaque(data={"secret": 1}), Text(text="ok")), reply(), OSError(), reply())
    chat.send("one")
    chat.send("and")
    chat.send("two")
    assert breaks(chat) == [("fallback", "messages")]
    assert "secret" not in str(Conversation.loads(chat.dumps(), plugins=[plugin(Refusing)]).messages)


def test_callers_see_their_own_tool_names():
    class Respelling(Scripted):
        def wire_tool_name(self, name):
            return name.replace(".", "_")

    calls = [ToolCall(id="a", name="files_read"), ToolCall(id="b", name=" ")]
    chat = on(Respelling, reply(*calls), tools=[Tool(name="files.read")])
    own, blank = chat.send("go").tool_calls
    assert (own.name, own.error, blank.error) == ("files.read", None, "The call names no tool.")


def test_notes_wait_while_only_results_may_follow():
    class Pausing(Scripted):
        def expects(self, history):
            return "results" if history and history[-1].text == "paused" else "input"

    chat = on(Pausing, reply(Text(text="paused")), reply(), reply(), reply())
    chat.send("go")
    chat.note("LATER")
    chat.send()
    assert "LATER" not in str(chat.messages)
    chat.send()
    chat.send()
    assert ["LATER" in chat.messages[3].text, "Continue." in chat.messages[5].text] == [True, True]


def test_a_saved_history_that_is_now_encoded_differently_is_one_break():
    class PartsFormat(WireFormat):
        history_field = "parts"

        def read_usage(self, events):
            return ReplyUsage(Usage())

    class Earlier(Scripted):
        wire_format = PartsFormat("x")

    class Later(Earlier):
        def encode(self, request):
            return {"parts": [str(part) for part in super().encode(request)["parts"]]}

    old = on(Earlier, reply())
    old.send("one")
    chat = Conversation.loads(old.dumps(), client=[reply(), reply()], plugins=[plugin(Later)])
    chat.send("two")
    chat.send("three")
    assert breaks(chat) == [("unknown", "messages")]


def test_an_adapter_has_at_most_24_public_members():
    declared = {*dir(Adapter), *Adapter.__annotations__}
    assert len([name for name in declared if not name.startswith("_")]) <= 24


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("pause", "verdict"), [(50, "provider_miss"), (70, "expired")])
def test_a_subclass_says_how_long_an_entry_lasts(emulator, monkeypatch, model, pause, verdict):
    provider, _, name = model.partition(":")

    class Brief(find_adapter(provider)):
        name = "brief"

        def lifetime(self, hint):
            return 60

    monkeypatch.setattr("time.time", emulator.now)
    chat = Conversation(
        f"brief:{name}",
        client=emulator.client(model),
        layers=[Layer(id="rules", render=RULES)],
        config=Config(prompt_cache={"gemini_strategy": "implicit"}),
        plugins=[plugin(Brief)],
    )
    chat.send("one")
    emulator.advance(pause)
    emulator.drop_caches()
    assert chat.send("two").verdict == verdict
    assert events(chat, "model.request")[0].lifetime_seconds == 60


@pytest.mark.parametrize("model", MODELS)
def test_a_subclass_that_wraps_the_stream_keeps_its_events(emulator, model):
    provider, _, name = model.partition(":")

    class Passing(find_adapter(provider)):
        name = "passing"

        def stream(self, body):
            yield from super().stream(body)

    def kinds(provider):
        emulator.script(calling())
        chat = Conversation(f"{provider}:{name}", client=emulator.client(model), tools=TOOLS, plugins=[plugin(Passing)])
        with chat.stream("go") as stream:
            return [event.type for event in stream.events()]

    parents = kinds(provider)
    assert kinds("passing") == parents
    assert ("thinking" in parents) == (model != GEMINI)
