"""What a Redis that is up, down or frozen adds to a run of requests."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from statistics import median

from servers import Server, redis_server
from warmprefix import Conversation, Layer
from warmprefix_redis import share
from warmprefix_testing import Emulator

from .asking import MODEL, new_rules

SECONDS = 12
"""Longer than Redis is left alone, so that it is tried again."""
PAUSE_SECONDS = 0.05
FAULTS = {"Up": lambda _: None, "Down": Server.kill, "Frozen": Server.freeze}


def cold_requests(emulator: Emulator) -> list[float]:
    """The milliseconds of each."""
    client = emulator.client("anthropic")
    times = []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        chat = Conversation(f"anthropic:{MODEL}", client=client, layers=[Layer(id="rules", render=new_rules())])
        started = time.monotonic()
        chat.send("Hi")
        times.append((time.monotonic() - started) * 1000)
        time.sleep(PAUSE_SECONDS)
    return times


@contextmanager
def logged() -> Iterator[list[logging.LogRecord]]:
    handler = BufferingHandler(capacity=10_000)
    logging.getLogger("warmprefix").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("warmprefix").removeHandler(handler)


def row(name: str, emulator: Emulator) -> str:
    with logged() as warnings:
        times = sorted(cold_requests(emulator))
    return f"| {name} | {len(times)} | {median(times):.1f} | {times[-1]:.0f} | {times[-2]:.0f} | {len(warnings)} |"


def table() -> Iterator[str]:
    yield f"Requests one after another for {SECONDS} s, each with a cold prompt. The emulator replies at once."
    yield ""
    yield "| Redis | Requests | Median, ms | Slowest, ms | Second slowest, ms | Warnings |"
    yield "|---|--:|--:|--:|--:|--:|"
    emulator = Emulator()
    Conversation(f"anthropic:{MODEL}", client=emulator.client("anthropic")).send("Hi")  # So that imports are not timed.
    yield row("Not used", emulator)
    for name, fault in FAULTS.items():
        with redis_server() as redis:
            share(redis.url)
            fault(redis)
            yield row(name, emulator)
            share(None)
