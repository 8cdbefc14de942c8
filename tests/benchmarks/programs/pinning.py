"""Plays the shapes under `pin_system`, into the strict emulator."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from itertools import chain, cycle, product
from typing import NamedTuple

import httpx2

from warmprefix_optimize import conversation, optimize
from warmprefix_testing import Emulator, Turn

from .apis import Api
from .shapes import SHAPES, Moment, Shape
from .stage import bill, fresh_emulator, post
from .texts import prose
from .traffic import BrokenRun, Json
from .workers import worker

SECONDS_PER_STEP = 20


class Outcome(NamedTuple):
    requests: int
    refused: int
    """Attempts that were refused, and then sent in another form."""
    cached_share: float
    bill: float


class User:
    """One conversation, as the program keeps it."""

    def __init__(self, number: int, shape: Shape, api: Api, emulator: Emulator) -> None:
        self.number = number
        self.shape = shape
        self.api = api
        self.emulator = emulator
        self.turns: list[list[Json]] = []

    def take_step(self, step: int, client: httpx2.Client) -> None:
        shape, api = self.shape, self.api
        turn, step_of_turn = divmod(step, shape.steps_per_turn)
        label = f"{self.number}.{step}"
        if step_of_turn == 0:
            self.turns.append([api.user(prose(f"Question {label}", shape.question))])
        if shape.window:
            del self.turns[: -shape.window - 1]

        answers = step_of_turn == shape.steps_per_turn - 1
        thinking = prose(f"Thought {label}", shape.thinking) or None
        if answers:
            self.emulator.script(Turn(prose(f"Answer {label}", shape.answer), thinking=thinking))
        else:
            self.emulator.script(Turn(tool_calls=[("read", {"path": f"{label}.py"})], thinking=thinking))

        system = shape.system(Moment(self.number, turn, step))
        reply = post(client, api.path, api.body(system, list(chain(*self.turns)))).json()
        require_words(system, self.emulator.exchanges[-1].body)
        self.turns[-1] += api.said(reply)
        if not answers:
            self.turns[-1].append(api.result(reply, prose(f"Line {label}", shape.result)))


def require_words(system: str, sent: Json) -> None:
    """Pinning may move the present system text, but must send all of it."""
    text = json.dumps(sent).replace("\\n", " ")
    missing = [sentence for sentence in re.split(r"\n|(?<=\.) ", system) if sentence not in text]
    if missing:
        raise BrokenRun(f"The model was not sent this part of its system prompt: {missing[0]!r}")


def play(shape: Shape, api: Api) -> Outcome:
    with fresh_emulator() as emulator, ExitStack() as stack:
        clients = [optimize(httpx2.Client(transport=emulator.transport), pin_system=True)]
        clients += [stack.enter_context(worker(emulator)) for _ in range(shape.processes - 1)]
        senders = cycle(clients)
        users = [User(number, shape, api, emulator) for number in range(shape.users)]
        with conversation(shape.key) if shape.key else nullcontext():
            for first, step in product(range(0, shape.users, shape.at_once), range(shape.steps)):
                for user in users[first : first + shape.at_once]:
                    user.take_step(step, next(senders))
                    emulator.advance(SECONDS_PER_STEP / shape.at_once)

    cached = sum(exchange.cached_tokens for exchange in emulator.exchanges)
    sent = sum(exchange.input_tokens for exchange in emulator.exchanges)
    return Outcome(shape.steps * shape.users, len(emulator.refusals), cached / sent, bill(emulator))


def table(names: list[str], api: Api) -> Iterator[str]:
    yield "| Shape | Requests | Refused attempts | Cached share | Bill, thousands of tokens |"
    yield "|---|--:|--:|--:|--:|"
    for name in names:
        try:
            requests, refused, share, paid = play(SHAPES[name], api)
        except BrokenRun as error:
            raise BrokenRun(f"{name}: {error}") from None
        yield f"| {name:34} | {requests:3} | {refused:2} | {share:4.0%} | {paid / 1000:5.1f} |"
