"""Reply latency, and the clock's stops."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from warmprefix_testing._emulator import Emulator

LONG = "word" * 5000
USER = [{"role": "user", "content": LONG}]
CLAUDE = {"model": "claude-opus-5-5", "max_tokens": 99, "messages": USER, "cache_control": {"type": "ephemeral"}}
REQUESTS = {
    "/v1/messages": CLAUDE,
    "/v1/responses": {"model": "gpt-5.6-sol", "input": LONG},
    "/v1/chat/completions": {"model": "gpt-4.1", "messages": USER},
    "/v1beta/models/gemini-3.8-flash:generateContent": {"contents": [{"parts": [{"text": LONG}]}]},
}


def http(emulator, kind=httpx2.Client):
    return kind(transport=emulator.transport, base_url="http://emulator.invalid")


def hits(emulator):
    return [exchange.cached_tokens > 0 for exchange in emulator.exchanges]


@pytest.mark.parametrize("path", REQUESTS)
def test_threads_cannot_read_an_entry_before_its_reply_begins(path):
    all_arrived = threading.Barrier(3, timeout=10)
    emulator = Emulator(latency=0.001, respond=lambda exchange: str(all_arrived.wait()))
    client = http(emulator)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: client.post(path, json=REQUESTS[path]), range(3)))
    emulator.respond = None
    client.post(path, json=REQUESTS[path])
    assert hits(emulator) == [False, False, False, True]


@pytest.mark.parametrize(("latency", "expected"), [(0.05, [False, False, False, True]), (0, [False, True, True, True])])
def test_tasks_overlap_while_they_wait(latency, expected):
    emulator = Emulator(latency=latency)

    async def main():
        client = http(emulator, httpx2.AsyncClient)
        await asyncio.gather(*(client.post("/v1/messages", json=CLAUDE) for _ in range(3)))
        await client.post("/v1/messages", json=CLAUDE)

    asyncio.run(main())
    assert hits(emulator) == expected


def test_a_request_that_is_cancelled_before_its_reply_caches_nothing():
    emulator = Emulator(latency=60)

    async def main():
        request = asyncio.create_task(http(emulator, httpx2.AsyncClient).post("/v1/messages", json=CLAUDE))
        while not emulator.exchanges:
            await asyncio.sleep(0)
        request.cancel()

    asyncio.run(main())
    emulator.latency = 0
    http(emulator).post("/v1/messages", json=CLAUDE)
    assert hits(emulator) == [False, False]


def test_a_sync_client_waits_for_the_reply():
    started = time.monotonic()
    http(Emulator(latency=0.05)).post("/v1/messages", json=CLAUDE)
    assert time.monotonic() - started >= 0.04


@pytest.mark.parametrize("setting", [{"latency": -1}, {"context_window": 0}])
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Emulator(**setting)


class Ticking(Emulator):
    """Has a timer every 1,000 seconds, which sends a ping."""

    def __init__(self):
        super().__init__()
        self.started = self.now()
        self.due = self.started + 1000

    def _run_timers(self):
        if self.now() >= self.due:
            http(self).post("/v1/messages", json=CLAUDE | {"max_tokens": 1})
            self.due += 1000
        return self.due


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_clock_stops_at_each_timer_and_pings_leave_the_script_alone(asynchronous):
    emulator = Ticking()
    emulator.script("Kept.")
    asyncio.run(emulator.aadvance(3500)) if asynchronous else emulator.advance(3500)
    assert [exchange.time - emulator.started for exchange in emulator.exchanges] == pytest.approx(
        [1000, 2000, 3000], abs=50
    )
    assert emulator.now() - emulator.started == pytest.approx(3500, abs=50)
    assert "Kept." in http(emulator).post("/v1/messages", json=CLAUDE).text


def test_a_timer_on_another_clock_does_not_hold_this_one():
    emulator = Emulator()
    started = emulator.now()
    emulator._run_timers = lambda: started + 100
    emulator.advance(1000)
    assert emulator.now() - started == pytest.approx(1000, abs=50)
