"""Which cache lifetime would have been cheapest, given the pauses between requests."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from warmprefix_prices import Rates

from .costs import price
from .findings import Finding, Tokens

# Where a lifetime can be chosen, and has a price: Anthropic's two, and OpenAI's.
_CHOICES = ((300, 3600), (1800, 43200))
_NAMES = {300: "5m", 3600: "1h", 1800: "30m", 43200: "12h"}


@dataclass
class Option:
    lifetime: str
    cost: float = 0.0
    pauses_too_long: int = 0


@dataclass
class Advice:
    """Its fields, and an option's, are keys of the JSON report."""

    model: str
    used: str
    cheapest: str
    saving: float
    longest_pause_seconds: float
    options: list[Option]


@dataclass
class _Model:
    paid: float = 0.0
    options: dict[int, Option] = field(default_factory=lambda: {key: Option(name) for key, name in _NAMES.items()})
    written: Counter[int] = field(default_factory=Counter)
    longest_pause: float | None = None


class Lifetimes:
    def __init__(self) -> None:
        self._models: defaultdict[str, _Model] = defaultdict(_Model)

    def add(self, finding: Finding, rates: Rates | None) -> None:
        """Price the request under each lifetime, with the same prompts and markers."""
        if rates is None or rates.write_long is None:
            return
        model = self._models[finding.model]
        pause = finding.pause
        model.paid += price(rates, finding.tokens)
        model.written.update(finding.tokens.written)
        for lifetime, option in model.options.items():
            option.cost += price(rates, _under_lifetime(finding, lifetime))
            if pause and pause.seconds > lifetime:
                option.pauses_too_long += 1
        if pause:
            model.longest_pause = max(model.longest_pause or 0, pause.seconds)

    def limit_models(self, most: int) -> None:
        """Those that have cost least lose their advice."""
        for name in sorted(self._models, key=lambda name: -self._models[name].paid)[most:]:
            del self._models[name]

    def advice(self) -> list[Advice]:
        """For each model that has timed pauses and billed writes."""
        advice = []
        for name, model in self._models.items():
            if not model.written or model.longest_pause is None:
                continue
            ((used, _),) = model.written.most_common(1)
            offered = next((pair for pair in _CHOICES if used in pair), None)
            if offered is None:
                continue
            options = [model.options[lifetime] for lifetime in offered]
            best = min(options, key=lambda option: option.cost)
            advice.append(
                Advice(name, _NAMES[used], best.lifetime, model.paid - best.cost, model.longest_pause, options)
            )
        return advice


def _under_lifetime(finding: Finding, lifetime: int) -> Tokens:
    tokens = finding.tokens
    pause = finding.pause
    cached = tokens.read + tokens.all_written
    read = tokens.read
    if pause and pause.lifetime < pause.seconds <= lifetime:
        read = max(read, min(pause.intact_tokens, cached))
    elif pause and lifetime < pause.seconds <= pause.lifetime:
        read = 0
    return Tokens(tokens.input, read, {lifetime: cached - read}, tokens.output)
