"""Many streams at once, in lockstep.

The upstream sends a stream's next event only when every client has the last one. So a proxy that holds back one event,
or makes one stream wait for another's end, stalls them all.
"""

import asyncio
import json
import re
import socket
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import NamedTuple

import httpx2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from warmprefix_testing import Emulator

from ..programs.apis import APIS
from ..programs.shapes import RULES
from ..programs.stage import address, post
from ..programs.texts import CHARACTERS_PER_TOKEN, prose
from ..programs.traffic import BrokenRun
from .contestants import Contestant, Ours
from .counts import of_exchanges, require_true_totals
from .running import PATIENCE_SECONDS, start

API = APIS["anthropic"]
STREAMS = 300
EVENTS = 20
KILOBYTES = 70
STAMP = re.compile(r"sent at (\d+)")


class Outcome(NamedTuple):
    finished: int
    delays_ms: list[float]
    peak_mebibytes: float | None = None


def body_of(user: int, kilobytes: int) -> bytes:
    tokens = max(kilobytes * 1000 - len(RULES), 100) // CHARACTERS_PER_TOKEN
    body = API.body(RULES, [API.user(prose(f"User {user}, line", tokens))])
    return json.dumps(body | {"stream": True}).encode()


class Lockstep:
    """Both ends of the streams. Every reply opens and closes as one of the emulator's did."""

    def __init__(self, streams: int, events: int, kilobytes: int) -> None:
        self._events = events
        self._bodies = [body_of(user, kilobytes) for user in range(streams)]
        self._all_have_it = asyncio.Barrier(2 * streams)
        self._delays_ms: list[float] = []
        self._finished = 0

        emulator = Emulator()
        with httpx2.Client(transport=emulator.transport) as client:
            reply = post(client, API.path, json.loads(self._bodies[0])).text
        self._opening = reply[: reply.index("event: content_block_delta")]
        self._closing = reply[reply.index("event: content_block_stop") :]
        self.counts = of_exchanges(emulator.exchanges * streams)

    async def play(self, listener: socket.socket, url: str, key: str, patience: float) -> Outcome:
        """The upstream serves on `listener`, and the clients ask at `url`."""
        app = Starlette(routes=[Route(API.path, self._answer, methods=["POST"])])
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, log_level="critical"))
        serving = asyncio.create_task(server.serve([listener]))
        headers = address(API.path)[1] | {"x-api-key": key, "content-type": "application/json"}
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        try:
            async with httpx2.AsyncClient(headers=headers, limits=limits, timeout=None, trust_env=False) as client:
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        await asyncio.gather(*(self._ask(client, url, body) for body in self._bodies))
        finally:
            server.should_exit = server.force_exit = True
            await serving
        return Outcome(self._finished, self._delays_ms)

    async def _answer(self, request: Request) -> StreamingResponse:
        await request.body()
        return StreamingResponse(self._reply(), media_type="text/event-stream")

    async def _reply(self) -> AsyncIterator[str]:
        yield self._opening
        for _ in range(self._events):
            delta = {"type": "text_delta", "text": f"sent at {time.monotonic_ns()} "}
            data = json.dumps({"type": "content_block_delta", "index": 0, "delta": delta})
            yield f"event: content_block_delta\ndata: {data}\n\n"
            await self._all_have_it.wait()
        yield self._closing

    async def _ask(self, client: httpx2.AsyncClient, url: str, body: bytes) -> None:
        received = 0
        async with client.stream("POST", url, content=body) as response:
            if response.is_error:
                raise BrokenRun(f"A stream was refused: {await response.aread()}")
            async for line in response.aiter_lines():
                if stamp := STAMP.search(line):
                    received += 1
                    if received > 1:  # The first waits behind the other streams' requests.
                        self._delays_ms.append((time.monotonic_ns() - int(stamp[1])) / 1e6)
                    await self._all_have_it.wait()
                if line == "event: message_stop" and received == self._events:
                    self._finished += 1


def measure(
    contestant: Contestant | None,
    streams: int = STREAMS,
    events: int = EVENTS,
    kilobytes: int = KILOBYTES,
    patience: float = PATIENCE_SECONDS,
) -> Outcome:
    """With no contestant, the clients ask the upstream itself."""
    lockstep = Lockstep(streams, events, kilobytes)
    with socket.create_server(("127.0.0.1", 0), backlog=streams) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}"
        if contestant is None:
            return asyncio.run(lockstep.play(listener, upstream + API.path, "dummy", patience))
        with start(contestant, upstream) as proxy:
            url = proxy.url + contestant.path(API.path)
            outcome = asyncio.run(lockstep.play(listener, url, contestant.key("one"), patience))
            if isinstance(contestant, Ours) and outcome.finished == streams:
                require_true_totals(proxy, lockstep.counts)
            return outcome._replace(peak_mebibytes=proxy.peak_mebibytes())


def line(name: str, outcome: Outcome, streams: int) -> str:
    delays = "     - |      -"
    if outcome.finished == streams:
        percentiles = statistics.quantiles(outcome.delays_ms, n=100)
        delays = f"{percentiles[49]:6.1f} | {percentiles[98]:6.1f}"
    memory = "    -"
    if outcome.peak_mebibytes:
        memory = f"{outcome.peak_mebibytes:5.0f}"
    return f"| {name:23} | {outcome.finished} of {streams} | {delays} | {memory} |"


def table(contestants: list[Contestant], streams: int, kilobytes: int) -> Iterator[str]:
    yield f"Each request has {kilobytes} KB, and each reply {EVENTS} events. All streams send an event at once."
    yield ""
    yield "| Proxy | Finished in lockstep | An event's delay, ms: median | 99th percentile | Peak memory, MiB |"
    yield "|---|--:|--:|--:|--:|"
    yield line("None", measure(None, streams, kilobytes=kilobytes), streams)
    for contestant in contestants:
        yield line(contestant.name, measure(contestant, streams, kilobytes=kilobytes), streams)
