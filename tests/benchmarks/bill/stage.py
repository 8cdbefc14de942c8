"""Playing the scenarios with one contestant against the emulator, and reading the bill off the emulator."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any

from warmprefix._prompt.compaction import SUMMARY_PROMPT
from warmprefix_cli.traces import Trace
from warmprefix_testing._emulator import Emulator, Exchange, Turn

from . import pricing, scenario

Player = Callable[..., None]
"""Called with an action (start, step, restart, warm, ask or fan_out, compact, stop) and its arguments."""

RENEW_AFTER_SECONDS = 4 * 60


class UnfairRun(Exception):
    """A contestant did other work than the scenario asks for, so its bill cannot be compared."""


@dataclass(frozen=True)
class Setup:
    provider: str
    scenario: str
    tuned: bool = False
    """A peer with hand-written caching, or warmprefix with the autopilot's pings."""
    warm: bool = False
    """The application warms the cache before a fan-out, and in a pause that would outlast it."""
    fleeting: bool = False
    """The status goes with one request only, after the last cache marker."""

    @property
    def hour(self) -> bool:
        return self.scenario == "all-1h"

    @property
    def lifetime(self) -> int:
        return 3600 if self.hour else 1800 if self.provider == "openai" else 300

    @property
    def outlasts_pause(self) -> bool:
        return self.lifetime > scenario.PAUSE_SECONDS


def setups(contestant: str, provider: str, name: str) -> Iterator[Setup]:
    """Every configuration that can make a difference in this cell."""
    plain, active = Setup(provider, name), scenario.disturbances(name)
    if plain.hour and provider != "anthropic":
        return
    yield plain
    if contestant == "warmprefix":
        yield Setup(provider, name, tuned=True)
        return
    warm = [False, True] if "fan-out" in active or ("pauses" in active and not plain.outlasts_pause) else [False]
    for choices in product(warm, [False, True] if "status" in active else [False]):
        yield Setup(provider, name, True, *choices)


@dataclass
class Stage:
    """One run, on an emulator that has seen nothing yet. Every model call that reaches it is billed."""

    player: Player
    emulator: Emulator
    setup: Setup
    trace: str
    requests: list[tuple[str, Exchange]] = field(default_factory=list)

    def play(self, event: scenario.Event) -> None:
        match event.kind:
            case "step":
                self.wait(scenario.STEP_SECONDS)
                given = {"world": event.world, "results": event.results, "texts": event.texts}
                self.request("step", event.reply, event.must_see, **given)
            case "restart":
                self.player("restart")
            case "pause":
                self.wait(RENEW_AFTER_SECONDS)
                if self.setup.warm and not self.setup.outlasts_pause:
                    self.request("warm", ".", [])
                self.wait(scenario.PAUSE_SECONDS - RENEW_AFTER_SECONDS)
            case "fan-out":
                self.wait(scenario.ABSENCE_SECONDS)
                if self.setup.warm:
                    self.request("warm", ".", [])
                self.fan_out()
            case "compaction":
                self.request("compact", scenario.SUMMARY, [], prompt=SUMMARY_PROMPT, keep=scenario.KEPT_STEPS)

    def wait(self, seconds: float) -> None:
        self.emulator.advance(seconds)
        self.collect("warm")

    def request(self, action: str, reply: Turn | str, must_see: list[str], **arguments: Any) -> None:
        self.emulator.respond = lambda _: reply
        self.player(action, **arguments)
        self.expect(self.collect(action), 1, must_see)

    def fan_out(self) -> None:
        if not getattr(self.player, "has_threads", False):
            # No peer coordinates its requests, so one after another, with none reading another's entry, bills the same.
            with self.emulator.simultaneous():
                for question in scenario.QUESTIONS:
                    self.request("ask", scenario.ANSWER, [question], question=question)
            return
        self.emulator.respond = lambda _: scenario.ANSWER
        self.emulator.latency = scenario.LATENCY_SECONDS
        self.player("fan_out", questions=scenario.QUESTIONS)
        self.emulator.latency = 0
        self.expect(self.collect("ask"), len(scenario.QUESTIONS), scenario.QUESTIONS)

    def collect(self, action: str) -> list[Exchange]:
        sent = [exchange for exchange in self.emulator.exchanges if exchange.api != "gemini.caches"]
        self.emulator.exchanges.clear()
        self.requests.extend((action, exchange) for exchange in sent)
        if self.emulator.refusals:
            raise self.unfair(f"was refused: {self.emulator.refusals[0].response}")
        lifetimes = {ttl for exchange in sent for ttl, tokens in exchange.written_by_ttl.items() if tokens}
        others = lifetimes - {self.setup.lifetime}
        if others:
            raise self.unfair(f"writes entries for {others} seconds, not {self.setup.lifetime}.")
        return sent

    def expect(self, sent: list[Exchange], calls: int, must_see: Sequence[str]) -> None:
        if len(sent) != calls:
            raise self.unfair(f"made {len(sent)} model calls, not {calls}.")
        missing = [text for text in must_see if not any(text.encode() in exchange.content for exchange in sent)]
        if missing:
            raise self.unfair(f"does not tell the model {missing}.")

    def unfair(self, fault: str) -> UnfairRun:
        return UnfairRun(f"{self.trace}, {self.setup}, request {len(self.requests)} {fault}")


def play(player: Player, emulator: Emulator, trace: Trace, setup: Setup) -> dict[str, Any]:
    stage = Stage(player, emulator, setup, trace.name)
    events = list(scenario.events(trace, setup.scenario))
    model = pricing.MODELS[setup.provider]
    options = {"tuned": setup.tuned, "fleeting": setup.fleeting, "hour": setup.hour}
    player("start", provider=setup.provider, model=model, world=events[0].world, **options)
    for event in events:
        stage.play(event)
    player("stop")
    requests = stage.requests

    bill: Counter[str] = Counter()
    for action, exchange in requests:
        parts = pricing.request_bill(setup.provider, exchange)
        bill.update({"warm-up": parts.total()} if action == "warm" else parts)
    bill["gemini caches"] = sum(map(pricing.cache_bill, emulator.all_gemini_caches))
    work = [exchange for action, exchange in requests if action != "warm"]
    return asdict(setup) | {
        "trace": trace.name,
        "bill": dict(bill),
        "uncached": pricing.uncached(setup.provider, work),
        "floor": pricing.floor(setup.provider, work, setup.hour),
        "requests": [(action, e.input_tokens, e.cached_tokens, e.written_tokens) for action, e in requests],
    }
