"""Which cache lifetime would have been cheapest, given the pauses between requests."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..prices import Rates, Tokens, paid
from .findings import Finding

# Where a lifetime can be chosen, and has a price.
_CHOICES = ((300, 3600), (1800, 43200))
_NAMES = {300: "5m", 3600: "1h", 1800: "30m", 43200: "12h"}


@dataclass
class _Model:
    paid: float = 0.0
    costs: dict[int, float] = field(default_factory=lambda: dict.fromkeys(_NAMES, 0.0))
    written: Counter[int] = field(default_factory=Counter)
    outlasted: Counter[int] = field(default_factory=Counter)
    longest: float | None = None


class Lifetimes:
    def __init__(self) -> None:
        self._models: dict[str, _Model] = {}

    def add(self, finding: Finding, rates: Rates | None) -> None:
        """Price the request under each lifetime, with the same prompts and markers."""
        if rates is None or rates.write_long is None:
            return
        model, tokens, pause = self._models.setdefault(finding.model, _Model()), finding.tokens, finding.pause
        model.paid += paid(rates, tokens)
        model.written.update(tokens.written)
        cached = tokens.read + tokens.all_written
        for lifetime in _NAMES:
            read = tokens.read
            if pause and pause.lifetime < pause.seconds <= lifetime:
                read = max(read, min(pause.intact_tokens, cached))
            elif pause and lifetime < pause.seconds <= pause.lifetime:
                read = 0
            model.costs[lifetime] += paid(rates, Tokens(tokens.input, read, {lifetime: cached - read}, tokens.output))
            model.outlasted[lifetime] += bool(pause and pause.seconds > lifetime)
        if pause:
            model.longest = max(model.longest or 0, pause.seconds)

    def advice(self) -> list[dict[str, Any]]:
        """For each model that has timed pauses and billed writes."""
        advice = []
        for name, model in self._models.items():
            used = max(model.written, key=model.written.__getitem__, default=0)
            offered = next((pair for pair in _CHOICES if used in pair), None)
            if offered and model.longest is not None:
                best = min(offered, key=model.costs.__getitem__)
                options = [
                    {"lifetime": _NAMES[life], "cost": model.costs[life], "pauses_too_long": model.outlasted[life]}
                    for life in offered
                ]
                advice.append(
                    {
                        "model": name,
                        "used": _NAMES[used],
                        "cheapest": _NAMES[best],
                        "saving": model.paid - model.costs[best],
                        "longest_pause_seconds": model.longest,
                        "options": options,
                    }
                )
        return advice
