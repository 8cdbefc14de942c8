"""How often 32 twins in eight processes write their prompt."""

import time
from collections.abc import Iterator
from itertools import product
from statistics import median

from servers import redis_server
from warmprefix_redis import share
from warmprefix_testing import Emulator

from .asking import Job, ask_at_once, new_rules, writes
from .fleet import Worker, fleet, on_each

PROCESSES = 8
TWINS_IN_EACH = 4
ROUNDS = 5
LATENCY_SECONDS = 1


def fan_out(workers: list[Worker], way: str, asynchronous: bool, latency: float) -> tuple[int, float]:
    """The writes, and the seconds until the last reply."""
    emulator = Emulator(latency=latency)
    with emulator.serve() as url:
        started = time.monotonic()
        on_each(workers, ask_at_once, Job(url, new_rules(), way, asynchronous), TWINS_IN_EACH)
        return writes(emulator), time.monotonic() - started


def table() -> Iterator[str]:
    yield f"{PROCESSES * TWINS_IN_EACH} twins in {PROCESSES} processes. An emulated reply takes {LATENCY_SECONDS} s."
    yield ""
    yield f"| Through | In | Redis | Writes in each of {ROUNDS} rounds | Median seconds until the last reply |"
    yield "|---|---|---|--:|--:|"
    with redis_server() as redis, fleet(PROCESSES) as workers:
        for way, asynchronous in product(("Conversation", "optimize"), (False, True)):
            fan_out(workers, way, asynchronous, latency=0)  # So that imports are not timed.
            for url in (None, redis.url):
                on_each(workers, share, url)
                rounds = [fan_out(workers, way, asynchronous, LATENCY_SECONDS) for _ in range(ROUNDS)]
                counts, seconds = zip(*rounds, strict=True)
                labels = f"{way} | {'tasks' if asynchronous else 'threads'} | {'yes' if url else 'no'}"
                yield f"| {labels} | {', '.join(map(str, counts))} | {median(seconds):.1f} |"
