"""More live prefixes than the process holds caches for."""

import asyncio
import random
from collections import Counter

import pytest

from providers.gemini_support import cached, every_way, explicit, held, managing, send
from support import GEMINI, RULES, events, requests
from warmprefix import Layer
from warmprefix.toolkit import Table
from warmprefix_gemini import _manager as manager
from warmprefix_gemini import close_caches
from warmprefix_prices import Meter


@pytest.fixture
def three_places(monkeypatch):
    monkeypatch.setattr(manager, "MAX_CACHES", 3)


def tenants(emulator, count, strategy="explicit", **arguments):
    arguments |= {"client": emulator.client(GEMINI), "cache": {"gemini_strategy": strategy}}
    texts = [f"{strategy} tenant {number}. {RULES}" for number in range(count)]
    return [explicit(emulator, layers=[Layer(id="rules", render=text)], **arguments) for text in texts]


def test_128_prefixes_get_a_cache_and_keep_it(emulator):
    for chat in tenants(emulator, 130) * 2:
        chat.ask("hi")
    assert managing(emulator) == ["POST"] * 128
    assert cached(emulator) == ([True] * 128 + [False] * 2) * 2


@every_way
@pytest.mark.parametrize("strategy", ["auto", "explicit"])
@pytest.mark.parametrize("order", [[*range(8)] * 4, random.Random(0).choices(range(8), range(1, 9), k=32)])
def test_a_prefix_that_finds_no_place_pays_what_implicit_caching_costs(emulator, three_places, way, strategy, order):
    def bills(strategy):
        meter, paid = Meter(), Counter()
        chats = tenants(emulator, 8, strategy, plugins=[meter])
        for number in order:
            before = meter.paid
            send(chats[number], way, "hi")
            paid[number] += meter.paid - before
        return chats, paid

    _, implicit = bills("implicit")
    chats, managed = bills(strategy)
    without = [number for number in set(order) if not events(chats[number], "cache.storage")]
    assert managing(emulator) == ["POST"] * 3
    assert len(without) == len(set(order)) - 3
    assert [managed[number] for number in without] == pytest.approx([implicit[number] for number in without], rel=0.01)
    close_caches()
    assert not emulator.gemini_caches


def test_a_request_that_finds_no_place_says_so(emulator, three_places):
    *_, last = chats = tenants(emulator, 4)
    for chat in chats:
        chat.send("hi")
    assert [event.reason for event in events(last, "cache.fallback")] == ["this process holds as many caches as it may"]


def test_a_place_is_free_once_its_cache_has_expired(emulator, three_places):
    busy, idle, also_idle, late = tenants(emulator, 4)
    for pause, chats in [(0, [busy, idle, also_idle, late]), (400, [busy, late]), (400, [late, busy])]:
        emulator.advance(pause)
        for chat in chats:
            chat.send("hi")
    assert cached(emulator) == [True, True, True, False, True, False, True, True]
    assert len(emulator.all_gemini_caches) == 4


def test_a_lost_cache_is_replaced_in_a_full_table(emulator, three_places):
    chats = tenants(emulator, 3)
    for chat in chats:
        chat.send("one")
    emulator.drop_caches()
    chats[0].send("two")
    chats[0].send("three")
    assert (cached(emulator)[-1], requests(emulator)[-1].status) == (True, 200)


def test_a_refused_cache_takes_no_place(emulator, three_places):
    emulator.fail(400, "Cached content is too small.", path="cachedContents", times=3)
    for chat in tenants(emulator, 6):
        chat.send("hi")
    assert cached(emulator) == [False] * 3 + [True] * 3


def test_a_cache_on_its_way_holds_a_place(emulator, three_places):
    async def crowd(arrived, released):
        first, *others = tenants(emulator, 12)
        slow = asyncio.create_task(first.asend("hi"))
        await asyncio.to_thread(arrived.wait, 30)
        await asyncio.gather(*(chat.asend("hi") for chat in others))
        released.set()
        await slow

    with held(emulator, "POST") as signals:
        asyncio.run(crowd(*signals))
    assert (managing(emulator), sum(cached(emulator))) == (["POST"] * 3, 3)


def test_only_the_latest_prefixes_are_remembered(emulator, monkeypatch):
    monkeypatch.setattr(manager.manager, "_seen", Table(2))
    first, second, third = tenants(emulator, 3, "auto")
    for chat in (first, second, third, first, third):
        chat.ask("hi")
    assert cached(emulator) == [False] * 4 + [True]
