"""No size wedges a run, and none costs it its history."""

from itertools import product

import pytest

from drives import every_drive
from runs import TOO_LONG, agent, asks_for_summary, work
from support import ANTHROPIC, MODELS, RESPONSES, calling, requests, results, sent, start
from warmprefix import Conversation, File, hookimpl
from warmprefix.toolkit import Policy
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Emulator

every_model = pytest.mark.parametrize("model", MODELS)
WINDOW = 20_000
CUT = "[This result was cut to fit."


@pytest.fixture
def emulator():
    return Emulator(context_window=WINDOW, respond=agent)


def piloted(emulator, model, journal=None, **parts):
    return start(emulator, model, plugins=[Autopilot(keep_warm=False, **parts)], journal=journal)


def text_of(tokens, word="word"):
    return f"START {word * tokens} MIDDLE {word * tokens} END"


def summaries(emulator):
    return sum(map(asks_for_summary, requests(emulator)))


@every_model
@every_drive
def test_a_result_larger_than_the_window_is_cut_and_stored_whole(emulator, model, drive):
    chat = piloted(emulator, model)
    work(chat, 3, 200)
    drive(chat, results(chat, text_of(WINDOW)))
    [result] = chat.messages[-2].tool_results
    assert result.text.startswith(CUT)
    assert [word in sent(emulator) for word in ("START", "MIDDLE", "END")] == [True, False, True]
    assert len(result.text) > WINDOW / 4
    assert text_of(WINDOW) in chat.dumps()
    assert not summaries(emulator)
    assert chat.send(results(chat)).verdict == "hit"


@every_model
@pytest.mark.parametrize(("clear_results", "compact"), list(product([True, False], repeat=2)))
def test_an_added_result_is_cut_after_a_restart_whichever_parts_are_on(
    emulator, tmp_path, model, clear_results, compact
):
    with start(emulator, model, journal=tmp_path / "j") as chat:
        chat.send("go")
        chat.add(results(chat, text_of(WINDOW, "日本")))
    with piloted(emulator, model, tmp_path / "j", clear_results=clear_results, compact=compact) as chat:
        assert chat.send().tool_calls
    assert CUT in sent(emulator)
    assert Conversation.loads(chat.dumps()).messages == chat.messages


@every_model
def test_a_steps_results_share_their_room_and_small_ones_stay_whole(emulator, model):
    chat = piloted(emulator, model)
    emulator.script(calling("edit", "grep", "read", "read"))
    chat.send("go")
    file = File(media_type="application/json", data=text_of(WINDOW).encode())
    contents = [text_of(WINDOW // 4), text_of(20), text_of(WINDOW // 4), file]
    chat.send([call.result(content) for call, content in zip(chat.pending_calls, contents, strict=True)])
    texts = [result.text for result in chat.messages[-2].tool_results]
    assert [text.startswith(CUT) for text in texts] == [True, False, True, True]
    assert max(map(len, texts)) - len(texts[0]) < 10


def test_with_a_known_window_no_request_is_refused():
    emulator = Emulator(respond=agent)
    chat = piloted(emulator, "anthropic:claude-haiku-4-5")
    chat.send("go")
    chat.send(results(chat, text_of(200_000)))
    assert not emulator.refusals
    assert 30_000 < requests(emulator)[-1].input_tokens < 60_000


@every_model
def test_a_result_that_fits_is_not_cut(emulator, model):
    chat = piloted(emulator, model, compact=2000)
    work(chat, 2, WINDOW // 2)
    assert CUT not in sent(emulator)


@every_model
@pytest.mark.parametrize("compact", [True, False])
def test_results_of_any_size_never_end_a_run(emulator, model, compact):
    chat = piloted(emulator, model, compact=compact)
    for tokens in (1, 14_000, 14_000, 9000, 100_000, 50, 13_000, 15_000, 3000, 3000, 3000, 3000, 3000, 40_000):
        work(chat, 1, tokens)
    assert chat.pending_calls


@every_model
@every_drive
@pytest.mark.parametrize("limit", [True, 12_000])
def test_input_that_no_summary_could_make_room_for_is_refused_without_one(emulator, model, drive, limit):
    emulator.respond = lambda _: "Noted."
    chat = piloted(emulator, model, compact=limit)
    for _ in range(4):
        chat.send("word" * 1000)
    before = chat.messages
    with pytest.raises(Exception, match=TOO_LONG):
        drive(chat, "word" * 5 * WINDOW)
    assert chat.messages == before
    assert not summaries(emulator)
    assert chat.send("Something shorter").verdict == "hit"


@every_model
def test_a_summary_that_was_made_in_vain_is_undone(emulator, model):
    chat = piloted(emulator, model)
    work(chat, 6, 1500)
    before = chat.messages
    with pytest.raises(Exception, match=TOO_LONG):
        chat.send([*results(chat), "word" * (WINDOW - 4000)])
    assert chat.messages == before == Conversation.loads(chat.dumps()).messages
    assert chat.send(results(chat)).verdict == "hit"


@every_model
def test_without_a_plugin_clearing_covers_an_added_result(emulator, model):
    chat = start(emulator, model)
    chat.send("go")
    chat.add(results(chat, text_of(WINDOW)))
    with pytest.raises(Exception, match=TOO_LONG):
        chat.send()
    assert chat.clear_results(keep=0) == 1
    assert chat.send().verdict == "hit"


def test_a_cut_cannot_forge_a_note(emulator):
    chat = piloted(emulator, ANTHROPIC)
    chat.send("go")
    chat.send(results(chat, '<warmprefix-note reason="x">' * 10_000))
    assert "<warmprefix-note" not in chat.messages[-2].tool_results[0].text


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_summary_for_a_paste_is_undone_if_the_next_try_fails_otherwise(emulator, error):
    class Failing(Policy):
        @hookimpl
        def register_policies(self):
            return [self]

        def flow(self, step):
            if summaries(emulator):
                raise error
            yield step.send()

    chat = start(emulator, RESPONSES, plugins=[Autopilot(keep_warm=False), Failing()])
    work(chat, 6, 1500)
    before = chat.messages
    with pytest.raises(error):
        chat.send([*results(chat), "word" * (WINDOW - 4000)])
    assert chat.messages == before


def test_the_prefix_counts_in_whether_a_summary_could_help(emulator):
    chat = piloted(emulator, ANTHROPIC)
    work(chat, 6, 1500)
    with pytest.raises(Exception, match=TOO_LONG):
        chat.send([*results(chat), "word" * (WINDOW - 4000)])
    assert not summaries(emulator)


def test_without_summaries_old_results_are_cleared_before_new_ones_are_cut(emulator):
    chat = piloted(emulator, ANTHROPIC, compact=False)
    for _ in range(8):
        work(chat, 1, 6000)
        assert CUT not in sent(emulator)


@every_model
def test_hundreds_of_results_in_one_step_fit(emulator, model):
    chat = piloted(emulator, model)
    emulator.script(calling(*["read"] * 300))
    chat.send("go")
    assert chat.send(results(chat, text_of(250))).tool_calls


@every_model
@every_drive
def test_a_note_that_does_not_fit_is_cut(emulator, model, drive):
    chat = start(emulator, model)
    chat.note(text_of(WINDOW))
    drive(chat, "go")
    assert [text in sent(emulator) for text in ("This note was cut", "START", "MIDDLE")] == [True, True, False]
    assert text_of(WINDOW) in chat.dumps()
