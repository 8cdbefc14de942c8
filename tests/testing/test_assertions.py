import pytest

from support import ANTHROPIC, breaks, calling, events, results, start
from warmprefix import Conversation, Layer, Tool
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Emulator, assert_hit_ratio, assert_prefix_stable

RULES = Layer(id="rules", render="rule " * 2000)


def after_two_turns(emulator, *layers):
    chat = Conversation("anthropic:claude-opus-5-5", layers=[RULES, *layers], client=emulator.client("anthropic"))
    chat.send("one")
    chat.send("two")
    return chat


def turn(context):
    return f"Turn {context.turn}"


def test_a_healthy_run_passes(emulator):
    chat = after_two_turns(emulator, Layer(id="clock", priority=800, render=turn))
    assert_prefix_stable(chat)
    assert_hit_ratio(chat, 0.45)


def test_a_changing_stable_layer_is_named(emulator):
    chat = after_two_turns(emulator, Layer(id="clock", render=turn))
    with pytest.raises(AssertionError, match="request 2: the stable layer 'clock' changed"):
        assert_prefix_stable(chat)
    assert_prefix_stable(chat, allow=["clock"])


def test_a_break_is_located(emulator):
    chat = after_two_turns(emulator, Layer(id="clock", render=turn, on_change="rebuild"))
    place = r"a break at system\[0\], layer 'clock', with the reason 'rebuild'"
    with pytest.raises(AssertionError, match=f"request 2: {place}"):
        assert_prefix_stable(chat, allow=["compact"])
    with pytest.raises(AssertionError, match=rf"0.0% .* floor of 40.0%(.|\n)*request 2: read 0 of .*{place}"):
        assert_hit_ratio(chat, 0.4)
    assert_prefix_stable(chat, allow=["rebuild"])
    assert_prefix_stable(chat, allow="clock")


def test_a_changed_setting_and_a_changed_tool_are_named(emulator):
    chat = after_two_turns(emulator)
    chat.set_tools([Tool(name="grep")])
    chat.rebuild()
    chat.send("three")
    chat.send("four", options={"tool_choice": {"type": "none"}})
    with pytest.raises(AssertionError, match=r"request 3: a break at tools\[0\].*\n.*request 4: .*the setting '"):
        assert_prefix_stable(chat)


def test_expiry_is_told_from_a_break_and_a_long_list_is_cut(emulator):
    chat = after_two_turns(emulator)
    for _ in range(10):
        emulator.advance(600)
        chat.send("later")
    assert_prefix_stable(chat)
    with pytest.raises(AssertionError, match=r"first:\n  request 12: .*had expired(.|\n)*and 2 more$"):
        assert_hit_ratio(chat, 0.5)


def test_nothing_passes_for_lack_of_evidence(emulator):
    with pytest.raises(AssertionError, match="no request"):
        assert_prefix_stable(Conversation("anthropic:claude-opus-5-5", client=emulator.client("anthropic")))
    with pytest.raises(AssertionError, match="unknown"):
        assert_hit_ratio(after_two_turns(Emulator(report_cache=False)), 0)


def test_a_percentage_is_refused(emulator):
    with pytest.raises(ValueError, match="from 0 to 1"):
        assert_hit_ratio(after_two_turns(emulator), 80)


def test_tidying_after_an_expiry_passes(emulator):
    chat = after_two_turns(emulator, Layer(id="clock", priority=800, render=turn))
    emulator.advance(2 * 3600)
    chat.send("later")
    assert breaks(chat) == [("expired", "messages")]
    assert_prefix_stable(chat)


def test_clearing_results_is_a_break_that_can_be_allowed(emulator):
    chat = after_two_turns(emulator)
    emulator.script(calling())
    chat.send("Search.")
    chat.send(results(chat, "found " * 100))
    chat.clear_results(keep=0)
    chat.send("Go on.")
    with pytest.raises(AssertionError, match=r"request 5: .* with the reason 'clear'"):
        assert_prefix_stable(chat)
    assert_prefix_stable(chat, allow=["clear"])


def test_pings_do_not_raise_the_hit_ratio(emulator):
    autopilot = Autopilot(keep_warm=5)
    with start(emulator, ANTHROPIC, plugins=[autopilot]) as chat:
        chat.send("one")
        emulator.advance(1400)
        chat.send("two")
    assert [event.kind for event in events(chat, "model.request")] == ["send", *["ping"] * 5, "send"]
    assert chat.usage.cache_hit_ratio > 0.8
    assert_prefix_stable(chat)
    assert_hit_ratio(chat, 0.45)
    with pytest.raises(AssertionError, match="below the floor"):
        assert_hit_ratio(chat, 0.55)


def test_a_failed_request_is_not_counted(emulator):
    chat = after_two_turns(emulator)
    emulator.fail(500, "Down")
    with pytest.raises(Exception, match="Down"):
        chat.send("three", options={"output_config": {"effort": "low"}})
    assert_prefix_stable(chat)
