import asyncio
import subprocess
import sys

import pytest

from support import ANTHROPIC, breaks, sent, start
from warmprefix import Adapter, ConfigError, Conversation, Layer, LayerError, Message, Reply, Text, Usage, hookimpl


class Offers:
    def __init__(self, *layers):
        self.layers = list(layers)

    @hookimpl
    def register_layers(self):
        return self.layers


class Echo(Adapter):
    name = "echo"

    def encode(self, request):
        return {"prompt": request.system, "last": request.messages[-1].text}

    def call(self, body):
        return body["last"].upper()

    def decode(self, raw):
        return Reply(message=Message(role="assistant", parts=[Text(text=raw)]), usage=Usage(input_tokens=1))


class Provides:
    @hookimpl
    def register_adapters(self):
        return [Echo]


def test_three_methods_make_a_whole_adapter():
    async def later():
        async with chat.astream("d") as stream:
            return [text async for text in stream]

    values = ["one"]
    chat = Conversation("echo:m", layers=[Layer(id="x", render=lambda _: values[-1])], plugins=[Provides()])
    assert chat.send("a").text == "A"
    with chat.stream("b") as stream:
        assert list(stream) == ["B"]
    assert asyncio.run(chat.asend("c")).verdict == "unreported"
    assert asyncio.run(later()) == ["D"]
    values.append("two")
    chat.rebuild()
    chat.send("e")
    assert breaks(chat) == [("rebuild", "system")]


def test_a_users_layer_replaces_a_plugins_and_other_twins_are_refused(emulator):
    offers = Offers(Layer(id="rules", render="theirs"), Layer(id="extra", render="offered"))
    start(emulator, ANTHROPIC, plugins=[offers]).send("hi")
    assert ("offered" in sent(emulator), "theirs" in sent(emulator)) == (True, False)
    with pytest.raises(LayerError, match="Two plugins offer the layer 'extra'"):
        start(emulator, ANTHROPIC, plugins=[offers, Offers(Layer(id="extra", render="again"))])


def test_an_omitted_plugins_layers_are_kept_until_a_rebuild(emulator):
    chat = start(emulator, ANTHROPIC, plugins=[Offers(Layer(id="guard", render="Be careful."))])
    chat.send("hi")
    own = [layer for layer in chat.layers if layer.id == "rules"]
    assert "now empty" not in str(Conversation.loads(chat.dumps(), layers=own).preview("more"))
    without = Conversation.loads(chat.dumps(), layers=own, plugins=[])
    assert "now empty" not in str(without.preview("more"))
    without.rebuild()
    assert "Be careful." not in str(without.preview("more"))


def test_a_failing_observer_is_logged_and_others_still_hear(emulator, caplog):
    class Observer:
        def __init__(self, action):
            self.action = action

        @hookimpl
        def on_event(self, event):
            self.action(event)

    heard = []
    chat = start(emulator, ANTHROPIC, plugins=[Observer(lambda _: 1 / 0), Observer(heard.append)])
    chat.send("hi")
    assert heard == chat.events
    assert [event.type for event in heard] == ["model.request", "token_usage"]
    assert "ZeroDivisionError" in caplog.text


class Misspelt:
    @hookimpl
    def register_layer(self):
        return []


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("mistral:large", {}, "No provider named 'mistral'.*anthropic, bedrock, gemini, openai, openai-chat"),
        ("claude-opus-5-5", {}, "provider:model"),
        (ANTHROPIC, {"plugins": ["nope"]}, "No plugin named 'nope'"),
        (ANTHROPIC, {"plugins": [object()]}, "hookimpl"),
        (ANTHROPIC, {"plugins": [Misspelt()]}, "register_layer"),
        (ANTHROPIC, {"plugins": [Offers("text")]}, "list of Layers"),
        (ANTHROPIC, {"plugins": [Offers]}, "Pass an instance"),
        (ANTHROPIC, {"mode": "agent"}, "chat, task, subagent"),
        (ANTHROPIC, {"config": {}}, "Config"),
    ],
)
def test_bad_set_ups_are_named(model, arguments, message):
    with pytest.raises(ConfigError, match=message):
        Conversation(model, **arguments)


def test_no_sdk_is_loaded_until_a_call():
    program = (
        "import sys, warmprefix\n"
        "for name in ('anthropic', 'openai', 'openai-chat', 'gemini'):\n"
        "    warmprefix.Conversation(name + ':m').preview('hi')\n"
        "print(sorted({'anthropic', 'openai', 'google.genai', 'yaml'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def observer(name, heard, **marks):
    class Observer:
        @hookimpl(**marks)
        def on_event(self, event):
            if event.type == "token_usage":
                heard.append(name)

    return Observer()


def test_observers_run_in_the_order_given_but_for_tryfirst_and_trylast():
    heard = []
    marks = {"last": {"trylast": True}, "a": {}, "b": {}, "first": {"tryfirst": True}}
    observers = [observer(name, heard, **marks[name]) for name in marks]
    Conversation("echo:m", plugins=[Provides(), *observers]).send("hi")
    assert heard == ["first", "a", "b", "last"]


class Wrapping:
    @hookimpl(wrapper=True)
    def on_event(self, event):
        return (yield)


class Awaiting:
    @hookimpl
    async def on_event(self, event): ...


@pytest.mark.parametrize(("plugin", "told"), [(Wrapping(), "cannot be a wrapper"), (Awaiting(), "is async")])
def test_an_observer_that_would_never_run_is_refused(plugin, told):
    with pytest.raises(ConfigError, match=f"on_event .* {told}"):
        Conversation(ANTHROPIC, plugins=[plugin])
