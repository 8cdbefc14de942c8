"""Each sequence's bills, beside each other."""

from collections.abc import Iterator
from math import isclose
from typing import NamedTuple

from .limit import limit
from .replay import replay
from .traffic import BrokenRun, Sequence

RELEASE = "a8bcc21"
TOLERANCE = 0.001  # The given bills are up to 0.09% lower where a history holds Claude's tool calls.


class Bills(NamedTuple):
    """In plain input tokens."""

    name: str
    kind: str
    plain: float
    optimized: float
    limit: float
    released: float | None

    def ratios(self) -> dict[str, float]:
        others = {"the limit": self.limit, "plain": self.plain, RELEASE: self.released}
        return {name: self.optimized / other for name, other in others.items() if other}


def measure(sequence: Sequence) -> Bills:
    given = sequence.given
    plain = replay(sequence, optimized=False)
    if not isclose(plain, given.get("plain", plain), rel_tol=TOLERANCE):
        raise BrokenRun(f"{sequence.name} costs {plain:,.0f} as it is, but its file of limits says {given['plain']:,}.")
    optimized = replay(sequence, optimized=True)
    least = given.get("limit") or limit(sequence)
    return Bills(sequence.name, sequence.kind, plain, optimized, least, given.get(RELEASE))


def total(name: str, rows: list[Bills]) -> Bills:
    released = None
    if all(row.released for row in rows):
        released = sum(row.released for row in rows)
    plain = sum(row.plain for row in rows)
    optimized = sum(row.optimized for row in rows)
    return Bills(f"**{name}**", "", plain, optimized, sum(row.limit for row in rows), released)


def line(row: Bills) -> str:
    ratios = [f"{ratio:5.3f}" for ratio in row.ratios().values()]
    if not row.released:
        ratios.append("    -")
    cells = [f"{row.name:32}", f"{row.kind:5}", *(f"{each:9,.0f}" for each in (row.plain, row.optimized, row.limit))]
    return f"| {' | '.join(cells + ratios)} |"


def table(sequences: list[Sequence]) -> Iterator[str]:
    yield f"| Sequence | Kind | Plain | Optimized | Limit | Over the limit | Over plain | Over {RELEASE} |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    rows = []
    for sequence in sequences:
        rows.append(measure(sequence))
        yield line(rows[-1])
    for kind in dict.fromkeys(row.kind for row in rows):
        yield line(total(kind, [row for row in rows if row.kind == kind]))
    everything = total("all", rows)
    yield line(everything)
    yield ""
    for other in everything.ratios():
        worst = sorted(((row.ratios()[other], row.name) for row in rows), reverse=True)[:3]
        yield f"Worst over {other}: " + ", ".join(f"{name} {ratio:.3f}" for ratio, name in worst)


def limits_table(sequences: list[Sequence]) -> Iterator[str]:
    """This package's limits, beside those that came with the traffic."""
    yield "| Sequence | Computed limit | Given limit | Difference |"
    yield "|---|--:|--:|--:|"
    for sequence in sequences:
        computed = limit(sequence)
        if given := sequence.given.get("limit"):
            yield f"| {sequence.name:32} | {computed:9,.0f} | {given:9,} | {computed / given - 1:+.2%} |"
        else:
            yield f"| {sequence.name:32} | {computed:9,.0f} | - | - |"
