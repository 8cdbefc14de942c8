"""What our proxy keeps as conversations go by, and whether its totals stay true."""

import json
from collections.abc import Iterator
from random import Random

import httpx2

from warmprefix_testing._emulator.wire import Body, serve

from ..programs.memory import RULES_TOKENS, converse, instant_server
from .contestants import Ours
from .counts import Counts, require_true_totals
from .running import start

TOTALS = [1000, 10_000, 25_000, 50_000, 75_000, 100_000]


class Upstream:
    """Answers at once with made-up usage, a mix of hits and misses. Unlike the emulator it keeps only the sums."""

    def __init__(self) -> None:
        self.counts = Counts()
        self._replies = instant_server()
        self._random = Random(0)

    def answer(self, request: httpx2.Request) -> httpx2.Response:
        plain, output = self._random.randint(1, 99), self._random.randint(1, 99)
        read, written = self._random.choice([(RULES_TOKENS, 0), (0, RULES_TOKENS), (0, 0)])
        self.counts = self.counts.plus(Counts(1, plain + read + written, read, written, output))
        usage = {
            "input_tokens": plain,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }
        reply = self._replies.handle_request(request).json() | {"type": "message", "usage": usage}
        content = Body([json.dumps(reply).encode()])
        return httpx2.Response(200, headers={"content-type": "application/json"}, stream=content)


def growth(contestant: Ours, totals: list[int]) -> Iterator[float]:
    """The resident size in MiB after each of these numbers of requests. Each conversation has two."""
    upstream = Upstream()
    with serve(upstream.answer) as url, start(contestant, url) as proxy, proxy.client() as client:
        user = 0
        for total in totals:
            while upstream.counts.requests < total:
                user += 1
                client.headers.pop("x-session-id", None)
                if user % 2:
                    client.headers["x-session-id"] = f"session-{user}"
                converse(client, user)
            proxy.get("/")
            require_true_totals(proxy, upstream.counts)
            yield proxy.mebibytes()


def table(contestants: list[Ours], totals: list[int]) -> Iterator[str]:
    totals = sorted(set(totals))
    yield "| Memory, MiB | " + " | ".join(f"{total:,} requests" for total in totals) + " |"
    yield "|---|" + "--:|" * len(totals)
    for contestant in contestants:
        yield f"| {contestant.name:23} | " + " | ".join(f"{size:.1f}" for size in growth(contestant, totals)) + " |"
    yield ""
    yield "At each point, the totals of /report.json and /metrics equalled what the upstream had reported."
