"""A load changes only what the caller changes, and trusts the text with nothing."""

import pytest

from support import ANTHROPIC, MODELS, TOOLS, breaks, calling, requests, results, sent, start
from warmprefix import Config, Conversation, Layer, StorageError, hookimpl

every_model = pytest.mark.parametrize("model", MODELS)


class Guard:
    @hookimpl
    def register_layers(self):
        return [Layer(id="guard", render="Give no refunds.")]


class Observer:
    @hookimpl
    def on_event(self, event):
        pass


def reopen(emulator, chat, **arguments):
    return Conversation.loads(chat.dumps(), client=emulator.client(chat.model), **arguments)


@every_model
def test_another_plugin_does_not_revoke_a_guard_however_often_it_is_loaded(emulator, model):
    chat = start(emulator, model, plugins=[Guard()])
    chat.send("one")
    for _ in range(2):
        chat = reopen(
            emulator, chat, layers=[layer for layer in chat.layers if layer.id == "rules"], plugins=[Observer()]
        )
        emulator.advance(2 * 86_400)
        chat.send("more")
        assert "Give no refunds." in sent(emulator)
        assert "now empty" not in sent(emulator)


def test_config_and_options_merge_by_the_keys_given(emulator):
    chat = start(
        emulator, ANTHROPIC, cache={"anthropic_ttl": "1h"}, options={"max_tokens": 99, "stop_sequences": ["x"]}
    )
    config = Config(prompt_cache={"coalesce_seconds": 0}, plugins={"other": {"a": 1}})
    body = reopen(emulator, reopen(emulator, chat, config=config, options={"max_tokens": 7})).preview("hi")
    assert (body["max_tokens"], body["stop_sequences"]) == (7, ["x"])
    assert body["system"][-1]["cache_control"]["ttl"] == "1h"


def test_layers_and_tools_replace_the_callers_own(emulator):
    chat = start(emulator, ANTHROPIC, plugins=[Guard()])
    body = reopen(emulator, chat, layers=[Layer(id="new", render="New.")], tools=TOOLS[:1], plugins=[Guard()]).preview(
        "hi"
    )
    assert [text in str(body) for text in ("New.", "Give no refunds.", "Rule 1")] == [True, True, False]
    assert [tool["name"] for tool in body["tools"]] == ["edit"]


@every_model
def test_a_removed_layer_that_rebuilds_on_change_leaves_at_once(emulator, model):
    chat = start(emulator, model, Layer(id="offer", priority=200, render="Half price.", on_change="rebuild"))
    chat.send("one")
    chat = reopen(emulator, chat, layers=[layer for layer in chat.layers if layer.id == "rules"])
    chat.send("two")
    assert "Half price." not in sent(emulator)
    assert len(breaks(chat)) == 1


def test_saved_text_makes_us_read_no_file(emulator, tmp_path):
    (tmp_path / "rules.md").write_text("What was sent.")
    (tmp_path / "private.md").write_text("PRIVATE")
    config = Config(layers=[{"id": "file", "file": str(tmp_path / "rules.md")}])
    chat = start(emulator, ANTHROPIC, config=config)
    chat.send("one")
    loaded = Conversation.loads(chat.dumps().replace("rules.md", "private.md"))
    loaded.rebuild()
    assert [text in str(loaded.preview("two")) for text in ("What was sent.", "PRIVATE")] == [True, False]


def test_loads_and_forks_share_nothing_that_can_be_changed(emulator):
    chat = start(emulator, ANTHROPIC)
    emulator.script(calling())
    reply = chat.send("one")
    saved = chat.dumps()
    for edited in (reply.tool_calls, Conversation.loads(saved).pending_calls, chat.fork().messages[-1].tool_calls):
        edited[0].arguments["path"] = "EDITED"
    for other in (chat, Conversation.loads(saved)):
        assert "EDITED" not in str(other.preview(results(other)))


@pytest.mark.parametrize(
    ("order", "problem"),
    [
        ("a1 a2 a2", "stored twice"),
        ("a1 a3", "record 3 is missing"),
        ("a1 b1", "two writers"),
        ("a1 b2", "two writers"),
        ("a2 a1", "missing"),
    ],
)
def test_doubled_missing_and_interleaved_records_are_refused(emulator, tmp_path, order, problem):
    first = start(emulator, ANTHROPIC)
    lines = {}
    for writer in "ab":
        chat = reopen(emulator, first)
        for step in (1, 2, 3):
            before = chat.dumps()
            chat.send(f"{writer}{step}")
            lines[f"{writer}{step}"] = chat.dumps().removeprefix(before)
    text = first.dumps() + "".join(lines[name] for name in order.split())
    with pytest.raises(StorageError, match=problem):
        Conversation.loads(text)
    (tmp_path / "j").write_text(text)
    with pytest.raises(StorageError, match=problem):
        start(emulator, ANTHROPIC, journal=tmp_path / "j")
    assert (tmp_path / "j").read_text() == text


@every_model
@pytest.mark.parametrize("priority", [200, 700, 900])
@pytest.mark.parametrize("way", ["rewind", "fork"])
def test_what_a_layer_made_of_rewound_input_is_gone_from_a_fork(emulator, model, priority, way):
    chat = start(emulator, model, Layer(id="found", priority=priority, render=lambda ctx: f"Found: {ctx.input}"))
    chat.send("Hello")
    chat.rebuild()
    chat.send("PRIVATE")
    if way == "rewind":
        chat.rewind()
    fork = chat.fork(2)
    assert "PRIVATE" not in fork.dumps()
    assert "PRIVATE" not in str(Conversation.loads(fork.dumps()).preview("Go on"))


@pytest.mark.parametrize("model", [*MODELS, "openai-chat:house-model"])
def test_a_withdrawn_rule_goes_once_every_cache_must_have_expired(emulator, model):
    def after(seconds, chat):
        emulator.advance(seconds)
        chat = reopen(emulator, chat, layers=[Layer(id="door", render="Give out no codes.")])
        chat.send("Again")
        return chat

    chat = start(emulator, model, Layer(id="door", render="The code is 4711."))
    chat.send("Hello")
    chat = after(60, chat)
    assert "4711" in sent(emulator)
    after(86_401, chat)
    assert [text in sent(emulator) for text in ("4711", "no codes")] == [False, True]


@every_model
def test_a_call_that_was_open_at_a_load_may_have_taken_effect(emulator, model):
    chat = start(emulator, model)
    emulator.script(calling())
    chat.send("Refund it")
    reopen(emulator, chat).send("Hello?")
    assert "may have taken effect" in sent(emulator)
    chat.send("Never mind")
    assert "may have taken effect" not in sent(emulator)


def test_a_rewind_without_the_layers_function_goes_back_to_its_earlier_text(emulator):
    limits = iter(["Refund up to 10.", "Refund up to 20."])
    chat = start(emulator, ANTHROPIC, Layer(id="policy", priority=700, render=lambda _: next(limits)))
    chat.send("one")
    chat.send("two")
    chat = reopen(emulator, chat)
    chat.rewind()
    chat.send("again")
    assert [text in sent(emulator) for text in ("up to 10", "up to 20", "now empty")] == [True, False, False]


def test_a_fork_after_a_prewarm_keeps_its_layers(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="policy", priority=700, render=lambda ctx: f"No refunds.{ctx.input}"))
    chat.prewarm()
    assert "No refunds." in str(reopen(emulator, chat.fork()).preview("hi"))


@pytest.mark.parametrize("first", ["abandoned stream", "prewarm"])
def test_a_withdrawn_rule_goes_whatever_comes_first_after_the_expiry(emulator, first):
    chat = start(emulator, ANTHROPIC, Layer(id="door", render="The code is 4711."))
    chat.send("Hello")
    emulator.advance(2 * 86_400)
    chat = reopen(emulator, chat, layers=[layer for layer in chat.layers if layer.id == "rules"])
    if first == "prewarm":
        chat.prewarm()
    else:
        with chat.stream("Again"):
            pass
    chat.send("Again")
    assert "4711" not in sent(emulator)
    assert requests(emulator)[-1].cached_tokens
