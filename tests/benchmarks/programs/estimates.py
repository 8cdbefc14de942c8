"""What `optimize` is estimated to save on each sequence, beside what it saves."""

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


def table(sequences: list[Sequence]) -> Iterator[str]:
    yield "| Sequence | Plain | Saved | Estimated | Error, of the saving | Error, of the plain bill |"
    yield "|---|--:|--:|--:|--:|--:|"
    estimates: list[Estimate] = []
    optimized_bills = [replay(sequence, optimized=True) for sequence in sequences]
    estimate_all(estimates.append)
    rows = []
    for sequence, optimized in zip(sequences, optimized_bills, strict=True):
        estimates.clear()
        plain = replay(sequence, optimized=False)
        if not all(each.usage.input_observed for each in estimates):
            yield f"| {sequence.name:32} | {plain:9,.0f} | {plain - optimized:9,.0f} | no usage | - | - |"
            continue
        rows.append((plain, plain - optimized, sum(billed(each.usage) - billed(each.optimized) for each in estimates)))
        yield line(sequence.name, *rows[-1])
    yield line("**all**", *map(sum, zip(*rows, strict=True)))


def line(name: str, plain: float, saved: float, estimated: float) -> str:
    error = estimated - saved
    of_saving = f"{error / abs(saved):+6.1%}" if abs(saved) >= 1 else "     -"
    return f"| {name:32} | {plain:9,.0f} | {saved:9,.0f} | {estimated:9,.0f} | {of_saving} | {error / plain:+6.2%} |"
