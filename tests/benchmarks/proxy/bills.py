"""The emulated bill of programs' traffic through each proxy, beside that of `optimize` in the program's process."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from warmprefix_testing import Emulator
from warmprefix_testing._emulator.wire import serve

from ..programs.reading import Block, meaning_of, without
from ..programs.replay import replay
from ..programs.stage import bill, post
from ..programs.traffic import BrokenRun, Json, Sequence
from .contestants import OPTIMIZING, Contestant, Ours
from .counts import Counts, of_exchanges, require_true_totals
from .running import start

BETWEEN_SEQUENCES = 7 * 24 * 3600  # Not every proxy keeps accounts apart, but each forgets in time.


@dataclass
class Outcome:
    bill: float = 0
    """In plain input tokens."""
    changes: Counter[str] = field(default_factory=Counter)
    """What the model was given otherwise than the program wrote it, and in how many requests."""
    failure: str = ""


class Stage:
    """One address for each sequence's own emulator, and a file by which a proxy follows their clock."""

    def __init__(self, folder: Path) -> None:
        self.clock = folder / "clock"
        self.emulator = Emulator()
        self.advance(0)

    def answer(self, request: httpx2.Request) -> httpx2.Response:
        return self.emulator.transport.handle_request(request)

    def renew(self) -> None:
        ahead = self.emulator.now() - time.time()
        self.emulator = Emulator()
        self.advance(ahead + BETWEEN_SEQUENCES)

    def advance(self, seconds: float) -> None:
        self.emulator.advance(max(seconds, 0))
        draft = self.clock.with_name("draft")  # The proxy must never read half a file.
        draft.write_text(str(self.emulator.now() - time.time()))
        draft.replace(self.clock)


def parts_of(body: Json) -> dict[str, list[Block]]:
    settings, *blocks = meaning_of(without(body, "stream"))
    return {
        "settings": [settings],
        "tools": [block for block in blocks if block.kind == "tool"],
        "messages": [block for block in blocks if block.kind != "tool"],
    }


def changes(given: Json, sent: Json) -> list[str]:
    written, read = parts_of(given), parts_of(sent)
    return [part for part in written if written[part] != read[part]]


def play(sequence: Sequence, stage: Stage, client: httpx2.Client) -> Outcome:
    emulator, outcome = stage.emulator, Outcome()
    began = emulator.now()
    for number, request in enumerate(sequence.requests):
        stage.advance(began + request.time - emulator.now())
        try:
            post(client, request.path, request.body, request.headers)
        except BrokenRun as error:
            outcome.failure = f"request {number}: {error!s:.300}"
        if emulator.refusals:  # Even if the proxy hid it by sending the request again.
            outcome.failure = f"request {number}: The emulator refused it: {emulator.refusals[0].response!s:.300}"
        if outcome.failure:
            return outcome
        outcome.changes.update(changes(request.body, emulator.exchanges[-1].body))
    if of_exchanges(emulator.exchanges).requests < len(sequence.requests):
        outcome.failure = "where not every request reached the model."
    outcome.bill = bill(emulator)
    return outcome


def through(contestant: Contestant, sequences: list[Sequence]) -> dict[str, Outcome]:
    """One process serves them all. Each sequence has its own key."""
    outcomes, counts = {}, Counts()
    with TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        with serve(stage.answer) as upstream, start(contestant, upstream, stage.clock) as proxy:
            for number, sequence in enumerate(sequences):
                stage.renew()
                with proxy.client(f"account-{number}") as client:
                    outcomes[sequence.name] = play(sequence, stage, client)
                counts = counts.plus(of_exchanges(stage.emulator.exchanges))
            if isinstance(contestant, Ours):
                require_faithful(outcomes)
                require_true_totals(proxy, counts)
    return outcomes


def require_faithful(outcomes: dict[str, Outcome]) -> None:
    for name, outcome in outcomes.items():
        if outcome.failure or outcome.changes:
            raise BrokenRun(f"Our proxy failed or changed {name}: {outcome}")


Columns = dict[str, dict[str, Outcome]]
"""By contestant, and then by sequence."""


def measure(sequences: list[Sequence], peers: list[Contestant]) -> Columns:
    columns = {}
    for heading, optimized in (("Plain", False), ("optimize", True)):
        columns[heading] = {each.name: Outcome(replay(each, optimized=optimized)) for each in sequences}
    for contestant in (OPTIMIZING, *peers):
        columns[contestant.name] = through(contestant, sequences)
    return columns


def line(label: str, names: list[str], columns: Columns) -> str:
    """The sums of these sequences."""
    cells, sums = [], {}
    for heading, column in columns.items():
        outcomes = [column[name] for name in names]
        sums[heading] = sum(each.bill for each in outcomes)
        cell = f"{sums[heading]:,.0f}"
        if any(each.failure for each in outcomes):
            cell = "failed"
        elif any(each.changes for each in outcomes):
            cell = f"† {cell}"
        cells.append(f"{cell:>11}")
    return f"| {label:42} | {' | '.join(cells)} | {sums[OPTIMIZING.name] / sums['optimize']:.4f} |"


def groups(sequences: list[Sequence], columns: Columns) -> dict[str, list[str]]:
    """Each sum is over the same sequences for all."""
    outcomes = {each.name: [column[each.name] for column in columns.values()] for each in sequences}
    served = [each for each in sequences if not any(outcome.failure for outcome in outcomes[each.name])]
    found = {"All": list(outcomes)}
    if len(served) < len(sequences):
        found["Served by all"] = [each.name for each in served]
    for family in ("Claude", "GPT"):
        if names := [each.name for each in served if family.lower() in each.requests[0].body["model"]]:
            found[f"{family}, served by all"] = names
    unchanged = [each.name for each in served if not any(outcome.changes for outcome in outcomes[each.name])]
    if 0 < len(unchanged) < len(served):
        found["Changed by none"] = unchanged
    return found


def remarks(columns: Columns) -> Iterator[str]:
    for heading, column in columns.items():
        for name, outcome in column.items():
            if outcome.failure:
                yield f"{heading} failed on {name}, {outcome.failure}"
        for what, requests in sum((outcome.changes for outcome in column.values()), Counter()).items():
            yield f"{heading} changed the {what} of {requests} requests."


def table(sequences: list[Sequence], peers: list[Contestant]) -> Iterator[str]:
    columns = measure(sequences, peers)
    yield "Emulated bills, in plain input tokens. † The model was given other words or settings."
    yield ""
    yield f"| Sequence | {' | '.join(columns)} | Our proxy over optimize |"
    yield "|---|" + "--:|" * (len(columns) + 1)
    for sequence in sequences:
        yield line(sequence.name, [sequence.name], columns)
    for label, names in groups(sequences, columns).items():
        yield line(f"**{label} ({len(names)})**", names, columns)
    yield ""
    yield from remarks(columns)
