"""`Budget`, and with it what a policy may do around a request of any kind."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from drives import every_drive
from support import ANTHROPIC, BEDROCK, EVERY_API, GEMINI, RESPONSES, calling, requests, results, start
from warmprefix import Config, ConfigError, Conversation
from warmprefix_prices import Budget, BudgetError, Meter, Prices, Rates
from warmprefix_testing import Turn


def spent(chat):
    """As it is stored."""
    records = map(json.loads, chat.dumps().splitlines())
    *_, values = (record["policy_values"] for record in records if "policy_values" in record)
    return values["warmprefix_prices.Budget 1"]["dollars"]


@pytest.mark.parametrize("model", EVERY_API)
@every_drive
def test_it_trips_across_saves_and_before_the_request(emulator, model, drive):
    meter = Meter()
    chat = start(emulator, model, plugins=[meter, Budget(1)])
    drive(chat, "one")
    limit = meter.paid * 1.5
    while meter.paid < limit:
        chat = Conversation.loads(chat.dumps(), client=emulator.client(model), plugins=[meter, Budget(limit)])
        drive(chat, "more " * 500)
    before = len(emulator.exchanges), chat.dumps()
    with pytest.raises(BudgetError, match=f"spent \\${meter.paid:.4f}"):
        drive(chat, "too much")
    assert (len(emulator.exchanges), chat.dumps()) == before


def test_asks_pings_summaries_and_prewarms_count_and_are_refused(emulator):
    meter = Meter()
    emulator.script("Hello.", calling())
    chat = start(emulator, ANTHROPIC, plugins=[meter, "autopilot", Budget(1)])
    chat.send("one")
    chat.send("two")
    emulator.advance(280)
    chat.ask("aside")
    chat.compact(keep=1)
    chat.prewarm()
    assert len(requests(emulator)) == 6
    assert spent(chat) == pytest.approx(meter.paid)
    chat.close()

    plugins = ["autopilot", Budget(meter.paid + 1e-9)]
    chat = Conversation.loads(chat.dumps(), client=emulator.client(ANTHROPIC), plugins=plugins)
    emulator.script(calling())
    chat.send(results(chat))
    emulator.advance(280)
    for request in (lambda: chat.ask("aside"), lambda: chat.compact(keep=0), chat.prewarm):
        with pytest.raises(BudgetError):
            request()
    assert len(requests(emulator)) == 7
    assert chat.preview("free")


def test_a_stored_cache_counts(emulator):
    meter = Meter()
    chat = start(emulator, GEMINI, cache={"gemini_strategy": "explicit"}, plugins=[meter, Budget(1)])
    chat.prewarm()
    chat.send("one")
    assert emulator.gemini_caches
    assert spent(chat) == pytest.approx(meter.paid)


def test_forks_share_it_and_other_conversations_do_not(emulator, tmp_path):
    meter, budget = Meter(), Budget(0.05)
    with start(emulator, ANTHROPIC, plugins=[meter, budget], journal=tmp_path / "run") as chat:
        chat.send("one")
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda fork: fork.send("two"), [chat.fork() for _ in range(8)]))
        while meter.paid < 0.05:
            chat.fork().fork().send("more " * 2000)
        with pytest.raises(BudgetError):
            chat.send("three")
        total = meter.paid
    assert spent(Conversation.loads((tmp_path / "run").read_text())) == pytest.approx(total)
    assert start(emulator, ANTHROPIC, plugins=[budget]).send("one").text


def test_neither_a_rewind_nor_a_load_without_it_gives_money_back(emulator):
    chat = start(emulator, ANTHROPIC, plugins=[Budget(1)])
    chat.send("one")
    before = spent(chat)
    chat.rewind()
    chat = Conversation.loads(chat.dumps(), client=emulator.client(ANTHROPIC), plugins=[])
    chat.send("two")
    assert spent(chat) == before


def test_two_budgets_do_not_count_twice(emulator):
    meter = Meter()
    start(emulator, ANTHROPIC, plugins=[meter]).send("one")
    emulator.drop_caches()
    chat = start(emulator, ANTHROPIC, plugins=[Budget(meter.paid * 1.5), Budget(meter.paid * 1.5)])
    chat.send("one")
    assert chat.send("two").text


@pytest.mark.parametrize("model", EVERY_API)
@pytest.mark.parametrize("fault", ["abandon", "lost answer"])
def test_usage_that_was_not_reported_counts_at_an_estimate(emulator, model, fault):
    known = start(emulator, model, plugins=[Budget(1)])
    known.send("one")
    emulator.drop_caches()
    chat = start(emulator, model, plugins=[Budget(1)])
    if fault == "abandon":
        with chat.stream("one") as stream:
            next(iter(stream))
    else:
        emulator.fail(504, "Gateway timeout")
        with pytest.raises(Exception, match="Gateway timeout"):
            chat.send("one")
    assert spent(chat) == pytest.approx(spent(known), rel=0.3)


def test_a_model_without_a_price_is_refused_until_it_has_one(emulator):
    model = "openai-chat:support-prod"
    with pytest.raises(BudgetError, match="no known price"):
        start(emulator, model, plugins=[Budget(1)]).send("one")
    assert not emulator.exchanges
    own = start(emulator, model, plugins=[Budget(1, prices=Prices({"support-prod": Rates(input=1, read=1, output=2)}))])
    like = start(emulator, model, plugins=[Budget(1)], config=Config(models={"support-prod": {"like": "gpt-4.1"}}))
    for chat in (own, like):
        chat.send("one")
        assert spent(chat) > 0


@pytest.mark.parametrize("dollars", [-1, float("nan"), "5", None, True])
def test_a_bad_amount_is_refused(dollars):
    with pytest.raises(ConfigError, match="number of dollars"):
        Budget(dollars)


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, BEDROCK])
def test_the_thinking_of_a_stream_that_is_left_counts(emulator, model):
    chats = [start(emulator, model, plugins=[Budget(1)]) for _ in range(2)]
    emulator.respond = lambda _: Turn("The answer, in a few words.", thinking="Let me think. " * 3000)
    chats[0].send("one")
    emulator.drop_caches()
    with chats[1].stream("one") as stream:
        next(iter(stream))
    assert spent(chats[1]) == pytest.approx(spent(chats[0]), rel=0.1)


def test_each_try_that_got_no_answer_counts(emulator, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    chats = [
        start(emulator, ANTHROPIC, client=emulator.client(ANTHROPIC, max_retries=n), plugins=[Budget(1)])
        for n in (0, 2)
    ]
    emulator.fail(504, "Gateway timeout", times=4)
    for chat in chats:
        with pytest.raises(Exception, match="Gateway timeout"):
            chat.send("one")
    assert spent(chats[1]) == pytest.approx(3 * spent(chats[0]))
