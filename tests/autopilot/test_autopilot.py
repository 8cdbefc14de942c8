import pytest

from drives import every_drive
from runs import agent, work
from support import ANTHROPIC, MODELS, RESPONSES, breaks, calling, events, requests, results, start
from warmprefix import Config, ConfigError, Conversation
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Emulator

SONNET = "anthropic:claude-sonnet-4-6"  # A read costs a tenth.
A_DAY = 86400


def pings(chat):
    return sum(event.kind == "ping" for event in events(chat, "model.request"))


def piloted(emulator, model=SONNET, autopilot=None, **arguments):
    return start(emulator, model, plugins=[autopilot or Autopilot()], **arguments)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [([calling()], 3), ([calling(), "Done."], 2), (["Hello."], 0), (["Hello.", "Yes."], 1)],
)
def test_how_many_pings_a_wait_gets(emulator, replies, expected):
    chat = piloted(emulator)
    emulator.script(*replies)
    for _ in replies:
        chat.send(results(chat) or "hi")
    emulator.advance(A_DAY)
    assert pings(chat) == expected


def test_pings_stop_at_a_miss_until_a_send_hits(emulator):
    emulator.respond = agent
    chat = piloted(emulator)
    for _ in range(3):
        chat.send(results(chat) or "go")
        emulator.drop_caches()
        emulator.advance(A_DAY)
    assert pings(chat) == 1
    work(chat, 2, 10)
    emulator.advance(A_DAY)
    assert pings(chat) == 4


def test_no_ping_follows_when_the_machine_slept_through_the_expiry(emulator, monkeypatch):
    chat = piloted(emulator)
    emulator.script(calling())
    chat.send("go")
    with monkeypatch.context() as asleep:
        asleep.setattr(emulator, "_run_timers", lambda: None)
        emulator.advance(301)
    emulator.advance(A_DAY)
    assert len(requests(emulator)) == 1


def test_a_slow_tool_finds_the_entry_warm(emulator):
    chat = piloted(emulator)
    emulator.script(calling())
    chat.send("go")
    emulator.advance(1000)
    assert chat.send(results(chat)).verdict == "hit"


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (SONNET, {"options": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}),
        (SONNET, {"config": Config(cache_ttl_override=3600)}),
        (SONNET, {"cache": {"enabled": False}}),
        (SONNET, {"layers": []}),
        (SONNET, {"autopilot": Autopilot(keep_warm=False)}),
        (RESPONSES, {}),
    ],
)
def test_no_ping_where_it_would_not_pay(emulator, model, arguments):
    chat = piloted(emulator, model, **arguments)
    emulator.script(calling())
    chat.send("go")
    emulator.advance(A_DAY)
    assert len(requests(emulator)) == 1


def test_a_number_allows_that_many_pings_on_any_lifetime(emulator):
    config = Config(cache_ttl_override=3600, plugins={"autopilot": {"keep_warm": 5}})
    chat = start(emulator, SONNET, plugins=["autopilot"], config=config)
    chat.send("go")
    emulator.advance(A_DAY)
    assert pings(chat) == 5


@pytest.mark.parametrize(("keep_warm", "seconds"), [(True, 300), (False, 3600)])
def test_task_modes_hour_gives_way_to_pings(emulator, keep_warm, seconds):
    chat = piloted(emulator, autopilot=Autopilot(keep_warm=keep_warm), mode="task")
    chat.send("go")
    chat.ask("And?")
    assert [event.lifetime_seconds for event in events(chat, "model.request")] == [seconds] * 2


def test_results_are_cleared_in_rare_large_batches(emulator):
    emulator.respond = agent
    chat = piloted(emulator)
    work(chat, 7, 4000)
    assert not breaks(chat)
    work(chat, 33, 4000)
    assert breaks(chat) in ([("clear", "messages")] * count for count in range(3, 8))
    assert max(request.input_tokens for request in requests(emulator)) < 60_000


@pytest.mark.parametrize("model", [*MODELS, "openai-chat:a-model-of-unknown-window"])
@pytest.mark.parametrize("compact", [True, False])
def test_a_clearing_is_not_followed_by_one_at_each_step(emulator, model, compact):
    emulator.respond = agent
    chat = piloted(emulator, model, Autopilot(compact=compact))
    work(chat, 30, 4000)
    assert 1 <= len(breaks(chat)) <= 5


@pytest.mark.parametrize(("wait", "expected"), [(10, []), (400, [("clear", "messages")])])
def test_results_are_cleared_early_when_the_entry_has_expired(emulator, wait, expected):
    emulator.respond = agent
    chat = piloted(emulator, autopilot=Autopilot(keep_warm=False, compact=False))
    chat.send("word" * 50_000)
    work(chat, 9, 4000)
    emulator.advance(wait)
    work(chat, 1, 4000)
    assert breaks(chat) == expected


@pytest.mark.parametrize(("limit", "reason"), [(50_000, "compact"), (400_000, "clear"), (False, "clear")])
def test_results_are_not_cleared_shortly_before_a_summary(emulator, limit, reason):
    emulator.respond = agent
    chat = piloted(emulator, autopilot=Autopilot(compact=limit))
    chat.add("word" * 12_000)
    chat.send()
    work(chat, 20, 3000)
    assert breaks(chat)[0] == (reason, "messages")


def test_a_stateless_worker_clears_at_the_same_steps(emulator):
    emulator.respond = agent
    chat = piloted(emulator)
    client, saved = emulator.client(SONNET), chat.dumps()
    for _ in range(16):
        worker = Conversation.loads(saved, client=client, plugins=["autopilot"])
        for each in (chat, worker):
            work(each, 1, 4000)
        saved = worker.dumps()
        assert [len(message.model_dump_json()) // 500 for message in worker.messages] == [
            len(message.model_dump_json()) // 500 for message in chat.messages
        ]
    assert breaks(chat)


@pytest.mark.parametrize("model", MODELS)
@every_drive
def test_a_run_outlasts_a_window_that_nobody_stated(model, drive):
    emulator = Emulator(context_window=12_000, respond=agent)
    chat = piloted(emulator, model, Autopilot(keep_warm=False))
    work(chat, 16, 900, drive)
    assert {reason for reason, _ in breaks(chat)} - {"settings"} == {"compact"}
    assert events(chat, "model.error")


def test_a_known_limit_is_never_reached():
    emulator = Emulator(context_window=14_000, respond=agent)
    chat = piloted(emulator, ANTHROPIC, Autopilot(keep_warm=False, compact=12_000))
    work(chat, 30, 900)
    assert not events(chat, "model.error")
    assert 3 <= len(breaks(chat)) <= 8
    assert all(request.cached_tokens > 5000 for request in requests(emulator)[1:])


def test_one_large_turn_is_summarised_before_the_next(emulator):
    chat = piloted(emulator, autopilot=Autopilot(compact=20_000))
    chat.send("word" * 10_000)
    assert chat.send("more" * 10_000).usage.input_tokens < 20_000


def test_a_limit_below_the_prefix_does_not_summarise_at_every_step(emulator):
    emulator.respond = agent
    chat = piloted(emulator, autopilot=Autopilot(compact=4000))
    work(chat, 10, 20)
    assert not breaks(chat)


def test_other_errors_pass_and_nothing_is_summarised(emulator):
    chat = piloted(emulator)
    chat.send("one")
    emulator.fail(400, "Something else")
    with pytest.raises(Exception, match="Something else"):
        chat.send("two")
    assert len(requests(emulator)) == 2


@pytest.mark.parametrize("arguments", [{"keep_warm": -1}, {"compact": "yes"}, {"clear_results": 3}, {"compact": 0.8}])
def test_a_bad_argument_is_named(arguments):
    [name] = arguments
    with pytest.raises(ConfigError, match=name):
        Autopilot(**arguments)
    with pytest.raises(ConfigError, match=f"plugins.autopilot.{name}"):
        Conversation(SONNET, plugins=["autopilot"], config=Config(plugins={"autopilot": arguments}))
