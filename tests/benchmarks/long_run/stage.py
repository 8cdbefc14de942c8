"""Playing the run with one contestant, and reading the bill off the emulator."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from warmprefix_testing import Emulator, Turn
from warmprefix_testing._emulator import Exchange
from warmprefix_testing._emulator.wire import serve

from ..bill import pricing
from ..bill.contestants import worker
from ..bill.scenario import STEP_SECONDS
from ..bill.stage import Player, UnfairRun
from .ours import Warmprefix
from .script import BYTES_PER_TOKEN, LARGE_RESULT_BYTES, Script

# From the prompts of warmprefix, pydantic-ai and langchain.
_ASKS_FOR_SUMMARY = (
    b"Write a summary that will replace",
    b"replaced by a record of it",
    b"Context Extraction Assistant",
)


@dataclass(frozen=True)
class Setup:
    provider: str
    method: str
    """The contestant's way of making room. "endless" is none, on a window without a limit."""
    limit: int | None = None
    """The prompt size at which it is told to make room."""


def is_summary(exchange: Exchange) -> bool:
    return any(phrase in exchange.content for phrase in _ASKS_FOR_SUMMARY)


def _reply(script: Script, number: int, turn: Turn, exchange: Exchange) -> Turn | str:
    return script.summary(number) if is_summary(exchange) else turn


def _cut_by_hand(result: str, limit: int) -> str:
    """What a peer's user has to do, or the run ends at the first large result. The middle is lost."""
    edge = limit // 4 * BYTES_PER_TOKEN // 2
    return f"{result[:edge]}\n[...]\n{result[-edge:]}" if len(result) >= LARGE_RESULT_BYTES else result


def play(player: Player, emulator: Emulator, script: Script, setup: Setup) -> dict[str, Any]:
    bill: Counter[str] = Counter()
    prompts: list[int] = []
    summaries = 0
    player("start", model=pricing.MODELS[setup.provider], world=script.world, **asdict(setup))
    for number, step in enumerate(script.steps):
        emulator.advance(STEP_SECONDS)
        recalls = step.fetches is not None and setup.method == "recall"
        emulator.respond = partial(_reply, script, number, player.recall_of(step.fetches) if recalls else step.reply)
        results = step.results
        if setup.limit and not isinstance(player, Warmprefix):
            results = [_cut_by_hand(result, setup.limit) for result in results]
        player("step", world=script.world, results=results, texts=step.texts)

        # Providers do not bill a prompt that they refuse as too long.
        answered = [each for each in emulator.exchanges if each.status == 200 and each.api != "gemini.caches"]
        emulator.exchanges.clear()
        sends = [exchange for exchange in answered if not is_summary(exchange)]
        if len(sends) != 1:
            raise UnfairRun(f"{setup}, step {number + 1} made {len(sends)} model calls besides summaries.")
        prompts.append(sends[0].input_tokens)
        summaries += len(answered) - 1
        for exchange in answered:
            parts = pricing.request_bill(setup.provider, exchange)
            bill.update({"summaries": parts.total()} if is_summary(exchange) else parts)
    player("stop")
    bill["gemini caches"] = sum(map(pricing.cache_bill, emulator.all_gemini_caches))
    counts = {"prompts": prompts, "summaries": summaries, "refused": len(emulator.refusals)}
    return asdict(setup) | counts | {"bill": dict(bill)}


def compete(contestant: str, script: Script, window: int, setups: list[Setup]) -> list[dict[str, Any]]:
    runs = []
    with ExitStack() as stack:
        if contestant == "warmprefix":
            stack.enter_context(patch("time.time", lambda: emulator.now()))
        else:
            url = stack.enter_context(serve(lambda request: emulator.transport.handle_request(request)))
            peer = stack.enter_context(worker(contestant, url, "long"))
        for setup in setups:
            emulator = Emulator(strict=False, context_window=None if setup.method == "endless" else window)
            player = Warmprefix(emulator) if contestant == "warmprefix" else peer
            runs.append({"contestant": contestant, **play(player, emulator, script, setup)})
    return runs
