"""What `optimize` is estimated to save on each sequence, before it is turned on and after, beside what it saves."""

from collections.abc import Iterator

from warmprefix import Usage
from warmprefix_optimize import Estimate, estimate_all

from .replay import replay
from .stage import bill_of
from .traffic import Sequence


def billed(usage: Usage) -> float:
    """Writes whose lifetime is not reported have the shortest."""
    written = usage.cache_creation_by_ttl or {300: usage.cache_creation_input_tokens}
    return bill_of(usage.input_tokens, usage.cached_input_tokens, written)


def claimed(estimates: list[Estimate]) -> float:
    return sum(billed(each.usage) - billed(each.optimized) for each in estimates)


def table(sequences: list[Sequence]) -> Iterator[str]:
    yield "| Sequence | Plain | Saved | Estimated before | Error, of plain | Estimated after | Error, of plain |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    after: list[list[Estimate]] = [[] for _ in sequences]
    pairs = list(zip(sequences, after, strict=True))
    optimized_bills = [replay(sequence, optimized=True, on_estimate=told.append) for sequence, told in pairs]
    before: list[Estimate] = []
    estimate_all(before.append)
    rows = []
    for (sequence, told), optimized in zip(pairs, optimized_bills, strict=True):
        before.clear()
        plain = replay(sequence, optimized=False)
        if not all(each.usage.input_observed for each in before):
            yield f"| {sequence.name:32} | {plain:9,.0f} | {plain - optimized:9,.0f} | no usage | - | - | - |"
            continue
        rows.append((plain, plain - optimized, claimed(before), claimed(told)))
        yield line(sequence.name, *rows[-1])
    yield line("**all**", *map(sum, zip(*rows, strict=True)))


def line(name: str, plain: float, saved: float, *estimates: float) -> str:
    cells = [f"{estimated:9,.0f} | {(estimated - saved) / plain:+6.2%}" for estimated in estimates]
    return f"| {name:32} | {plain:9,.0f} | {saved:9,.0f} | {' | '.join(cells)} |"
