"""The CPU that a proxy's process spends on a large request, whose history grows by one step each time.

The upstream is the emulator, with no latency. Made-up usage would give the report other work than true usage does.
"""

import statistics
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import httpx2

from ..programs.apis import Api
from ..programs.cpu import (
    BODY_BYTES,
    RESULT_TOKENS,
    SMALL_RESULT,
    Step,
    cpu_ms,
    grow,
    parse_and_write,
    reading_emulator,
)
from ..programs.shapes import Moment, clock_each_step
from ..programs.stage import post
from ..programs.texts import prose
from ..programs.traffic import Json
from .contestants import PINNING, Contestant, Ours
from .counts import of_exchanges, require_true_totals
from .running import Running, start

REQUESTS = 40
WARM_UP_REQUESTS = 3  # The first calls of a process load modules.


class Cost(NamedTuple):
    """In milliseconds of CPU."""

    json: float
    first: float
    """The request in which the proxy first meets the history."""
    later: float
    """The mean of the others, with their share of making the report once."""


def converse(client: httpx2.Client, api: Api, history: list[Json], *, clock_moves: bool) -> Iterator[Step]:
    """Sends one request for each step that is taken."""
    for number in count():
        system = clock_each_step(Moment(0, 0, number * clock_moves))
        response = post(client, api.path, api.body(system, history))
        yield Step(response.request.content, response.content)
        reply = response.json()
        history += [*api.said(reply), api.result(reply, prose(f"New line {number}", SMALL_RESULT))]


def read_report(proxy: Running) -> None:
    if isinstance(proxy.contestant, Ours):
        proxy.get("/report.json")


def measure(
    contestant: Contestant, api: Api, result_tokens: int, requests: int = REQUESTS, body_bytes: int = BODY_BYTES
) -> Cost:
    emulator = reading_emulator()
    history, _ = grow(api, emulator, result_tokens, body_bytes)
    emulator.exchanges.clear()
    clock_moves = contestant is PINNING
    with emulator.serve() as upstream, start(contestant, upstream) as proxy:
        with proxy.client("warm-up") as client:
            list(islice(converse(client, api, [api.user("Hello.")], clock_moves=clock_moves), WARM_UP_REQUESTS))
        read_report(proxy)

        with proxy.client() as client:
            steps = converse(client, api, history, clock_moves=clock_moves)
            at_start = proxy.cpu_ms()
            next(steps)
            after_first = proxy.cpu_ms()
            # In turn with the requests, so that a busy machine slows both.
            baseline = [cpu_ms(parse_and_write, step) for step in islice(steps, requests)]
            read_report(proxy)
            at_end = proxy.cpu_ms()
        if isinstance(contestant, Ours):
            require_true_totals(proxy, of_exchanges(emulator.exchanges))
    return Cost(statistics.median(baseline), after_first - at_start, (at_end - after_first) / requests)


def table(contestants: list[Contestant], api: Api, requests: int) -> Iterator[str]:
    yield "| Body | Proxy | JSON, ms | Added, ms | Over JSON | The first request, over JSON |"
    yield "|---|---|--:|--:|--:|--:|"
    for body, result_tokens in RESULT_TOKENS.items():
        for contestant in contestants:
            cost = measure(contestant, api, result_tokens, requests)
            times = f"{cost.json:5.1f} | {cost.later:6.1f}"
            ratios = f"{cost.later / cost.json:5.1f}x | {cost.first / cost.json:5.1f}x"
            yield f"| {body:19} | {contestant.name:23} | {times} | {ratios} |"
