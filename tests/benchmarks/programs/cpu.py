"""The CPU that `optimize` adds to a large request, whose history grows by one step each time."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import httpx2

from warmprefix.toolkit import reset_memory
from warmprefix_optimize import optimize
from warmprefix_testing import Emulator, Turn

from .apis import APIS, Api
from .shapes import Moment, clock_each_step
from .stage import address, post
from .texts import prose
from .traffic import Json

BODY_BYTES = 480_000
SAMPLES = 15
SMALL_RESULT = 60
RESULT_TOKENS = {"Many short messages": SMALL_RESULT, "A few huge blocks": 28_000}


class Step(NamedTuple):
    request: bytes
    reply: bytes


def grow(api: Api, emulator: Emulator, result_tokens: int, body_bytes: int) -> tuple[list[Json], Iterator[Json]]:
    """A history of about this size, and the emulator's replies for the steps that follow."""
    history = [api.user("Read the files.")]
    replies = tool_calls(api, emulator)
    size = len(json.dumps(api.body(clock_each_step(Moment(0, 0, 0)), history)))
    while size < body_bytes * 0.97:
        reply = next(replies)
        step = [*api.said(reply), api.result(reply, prose(f"Line {len(history)}", result_tokens))]
        history += step
        size += len(json.dumps(step))
    return history, replies


def reading_emulator() -> Emulator:
    """Its every reply asks for a file."""
    emulator = Emulator(respond=lambda _: Turn(tool_calls=[("read", {"path": f"{len(emulator.exchanges)}.py"})]))
    return emulator


def tool_calls(api: Api, emulator: Emulator) -> Iterator[Json]:
    client = httpx2.Client(transport=emulator.transport)
    while True:
        yield post(client, api.path, api.body("Be brief.", [api.user("Read.")])).json()


def steps(api: Api, result_tokens: int, body_bytes: int, *, clock_moves: bool) -> list[Step]:
    history, replies = grow(api, reading_emulator(), result_tokens, body_bytes)
    made = []
    for number in range(SAMPLES + 1):
        system = clock_each_step(Moment(0, 0, number * clock_moves))
        reply = next(replies)
        made.append(Step(json.dumps(api.body(system, history)).encode(), json.dumps(reply).encode()))
        history += [*api.said(reply), api.result(reply, prose(f"New line {number}", SMALL_RESULT))]
    return made


def cpu_ms(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return (time.process_time() - start) * 1000


def parse_and_write(step: Step) -> None:
    json.dumps(json.loads(step.request))


def sender(api: Api, *, pin_system: bool | None) -> Callable[[Step], None]:
    """Sends to a transport that answers at once. With `pin_system=None` the client is not optimized."""
    url, key = address(api.path)
    json_type = {"content-type": "application/json"}
    replies = []

    def answer(request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, headers=json_type, stream=httpx2.ByteStream(replies.pop()))

    client = httpx2.Client(transport=httpx2.MockTransport(answer), headers=key | json_type)
    if pin_system is not None:
        optimize(client, pin_system=pin_system)

    def send(step: Step) -> None:
        replies.append(step.reply)
        client.post(url, content=step.request)

    return send


class Cost(NamedTuple):
    """In milliseconds of CPU."""

    json: float
    first: float
    """Added to the request in which `optimize` first meets the history."""
    later: float


def measure(api: Api, result_tokens: int, *, pin_system: bool, body_bytes: int = BODY_BYTES) -> Cost:
    bare, optimized = sender(api, pin_system=None), sender(api, pin_system=pin_system)
    optimized(steps(api, SMALL_RESULT, 0, clock_moves=False)[0])  # The first call of a process loads modules.
    reset_memory()
    baseline, added = [], []
    for step in steps(api, result_tokens, body_bytes, clock_moves=pin_system):
        baseline.append(cpu_ms(parse_and_write, step))
        added.append(cpu_ms(optimized, step) - cpu_ms(bare, step))
    reset_memory()
    return Cost(statistics.median(baseline), added[0], statistics.median(added[1:]))


def table(names: list[str]) -> Iterator[str]:
    yield "| API | Body | Mode | JSON, ms | Added, ms | Over JSON | The first request, over JSON |"
    yield "|---|---|---|--:|--:|--:|--:|"
    for name in names:
        for body, result_tokens in RESULT_TOKENS.items():
            for mode in ("default", "pinned"):
                cost = measure(APIS[name], result_tokens, pin_system=mode == "pinned")
                times = f"{cost.json:5.1f} | {cost.later:5.1f}"
                ratios = f"{cost.later / cost.json:4.1f}x | {cost.first / cost.json:4.1f}x"
                yield f"| {name:11} | {body:19} | {mode:7} | {times} | {ratios} |"
