"""Tidying on expiry, shared asks, cleared results, and compaction at its edges."""

import gc
import json
import re
import weakref

import pytest
from pydantic import BaseModel

from support import ANTHROPIC, MODELS, RULES, breaks, calling, reads_all, requests, results, sent, start
from warmprefix import Conversation, File, Layer, Message, StorageError, Text
from warmprefix_testing import Emulator, Turn, assert_prefix_stable

every_model = pytest.mark.parametrize("model", MODELS)
TWO_DAYS = 2 * 86400


def changing(emulator, model=ANTHROPIC):
    """A conversation whose stable and live layers have each changed once."""
    texts = {"tone": "OLD TONE", "plan": "OLD PLAN"}
    tone = Layer(id="tone", render=lambda _: texts["tone"])
    plan = Layer(id="plan", priority=900, render=lambda _: texts["plan"])
    chat = start(emulator, model, tone, plan)
    chat.send("one")
    texts.update(tone="NEW TONE", plan="NEW PLAN")
    chat.send("two")
    return chat


@every_model
def test_a_turn_after_an_expiry_is_tidied(emulator, model):
    chat = changing(emulator, model)
    emulator.advance(TWO_DAYS)
    assert chat.send("three").verdict == "expired"
    assert [sent(emulator).count(text) for text in ("OLD", "NEW TONE", "NEW PLAN", "supersedes")] == [0, 1, 1, 0]
    assert [reason for reason, _ in breaks(chat)] == ["expired"]
    assert Conversation.loads(chat.dumps()).messages == chat.messages
    chat.send("four")
    assert reads_all(emulator)


def test_nothing_is_tidied_while_the_entry_may_live_or_in_mid_turn(emulator):
    chat = changing(emulator)
    emulator.advance(200)
    chat.ask("Still there?")
    emulator.advance(200)
    emulator.script(calling())
    chat = Conversation.loads(chat.dumps(), client=emulator.client(ANTHROPIC))
    assert chat.send("three").verdict == "hit"
    emulator.advance(TWO_DAYS)
    chat.send(results(chat))
    assert not breaks(chat)


def unnumbered(text):
    return re.sub(r'"place":\{.*?\},', "", text).replace('"version": 3', '"version": 1')


def test_nothing_is_tidied_after_an_ask_of_unknown_time(emulator):
    saved = unnumbered(changing(emulator).dumps()) + '{"usage":{"input_tokens":5}}\n'  # As version 1 saved an ask.
    emulator.advance(TWO_DAYS)
    assert "OLD TONE" in str(Conversation.loads(saved).preview("three"))


def test_with_nothing_to_tidy_there_is_no_break(emulator):
    chat = start(emulator, ANTHROPIC, Layer(id="plan", priority=900, render="The plan"))
    emulator.script(Turn(text="Yes.", thinking="KEPT"))
    chat.send("one")
    emulator.advance(TWO_DAYS)
    assert chat.send("two").verdict == "expired"
    assert "KEPT" in sent(emulator)
    assert not breaks(chat)
    assert_prefix_stable(chat)


@every_model
def test_asks_share_a_history_that_was_never_sent(emulator, model):
    chat = start(emulator, model, history=[Message(role="user", parts=[Text(text="A long report. " * 3000)])])
    chat.ask("First question")
    expected = chat.preview("Second question", ask=True)
    usage = chat.ask("Second question").usage
    assert usage.cached_input_tokens > 0.95 * usage.input_tokens
    assert requests(emulator)[-1].body.keys() <= expected.keys()


def run_steps(emulator, chat, steps, size=40):
    emulator.script(*[calling() for _ in range(steps + 1)])
    chat.send("go")
    for step in range(steps):
        chat.send(results(chat, f"RESULT {step} " + "data " * size))


@every_model
def test_clearing_results_is_one_declared_break(emulator, model):
    step = iter(range(100))
    chat = start(emulator, model, Layer(id="plan", priority=900, render=lambda _: f"PLAN {next(step)}"))
    run_steps(emulator, chat, 5)
    assert (chat.clear_results(keep=2), chat.clear_results(keep=2)) == (3, 0)
    assert Conversation.loads(chat.dumps()).messages == chat.messages
    chat.send(results(chat))
    assert [f"RESULT {n}" in sent(emulator) for n in range(5)] == [False, False, False, True, True]
    assert all(f"PLAN {n}" in sent(emulator) for n in range(7))
    chat.send("more")
    assert breaks(chat) == [("clear", "messages")]
    assert reads_all(emulator)


def test_a_summary_request_reads_the_history_and_writes_nothing(emulator):
    chat = start(emulator, ANTHROPIC)
    run_steps(emulator, chat, 3)
    chat.compact(keep=1)
    assert reads_all(emulator)
    assert not requests(emulator)[-1].written_tokens


@every_model
@pytest.mark.parametrize("window", [7_000, 12_000])
def test_a_history_that_overflows_the_window_is_summarised_in_parts(emulator, model, window):
    chat = start(emulator, model, layers=[])
    run_steps(emulator, chat, 12, size=1500)
    small = Emulator(context_window=window, respond=lambda _: "A summary.")
    chat = Conversation.loads(chat.dumps(), client=small.client(model))
    assert chat.compact(keep=1) == "A summary."
    accepted = "".join(json.dumps(request.body) for request in requests(small) if request.status == 200)
    assert all(f"RESULT {step} " in accepted for step in range(12))
    assert chat.send(results(chat)).text
    assert "unknown" not in dict(breaks(chat))


def test_a_single_step_that_overflows_is_shortened_for_the_summary():
    small = Emulator(context_window=3000)
    history = [{"role": "user", "content": f"START {RULES} END"}, {"role": "assistant", "content": "Read."}]
    chat = Conversation(ANTHROPIC, history=history, client=small.client(ANTHROPIC))
    assert chat.compact(keep=0)
    assert all(text in sent(small) for text in ("START", "left out here", "END"))
    assert len({request.content for request in requests(small)}) == len(requests(small))


def test_a_prefix_that_overflows_by_itself_raises_and_loses_nothing():
    small = Emulator(context_window=1000)
    history = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "Yes."}]
    chat = start(small, ANTHROPIC, history=history)
    with pytest.raises(Exception, match="too long"):
        chat.compact(keep=0)
    assert len(chat.messages) == 2


@every_model
def test_a_summary_is_prose_under_an_output_type_and_after_a_call(emulator, model):
    class Verdict(BaseModel):
        escalate: bool

    chat = start(emulator, model, output=Verdict)
    run_steps(emulator, chat, 2)
    emulator.respond = lambda exchange: "Prose." if '"none"' in json.dumps(exchange.body).lower() else calling()
    assert chat.compact(keep=1) == "Prose."
    assert "escalate" not in sent(emulator)


def test_with_a_journal_what_was_compacted_leaves_memory_and_is_read_back(emulator, tmp_path):
    journal = tmp_path / "run.jsonl"
    chat = start(emulator, ANTHROPIC, journal=journal)
    chat.send(File(media_type="text/plain", data=b"A document."))
    first = weakref.ref(chat.messages[0])
    early = chat.dumps()
    chat.compact(keep=0)
    chat.send("two")
    gc.collect()
    assert first() is None
    assert chat.dumps() == journal.read_text()
    chat.close()
    assert chat.dumps().startswith(early)
    journal.unlink()
    with pytest.raises(StorageError, match="alone held"):
        chat.dumps()


@every_model
def test_a_switch_and_back_is_no_change(emulator, model):
    chat = start(emulator, model)
    emulator.script(Turn(text="Yes.", thinking="Hm."))
    chat.send("one")
    expected = chat.preview("two")
    chat.switch_model(model + "-other")
    chat.switch_model(model)
    assert chat.preview("two") == expected
