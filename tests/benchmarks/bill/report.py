"""The runs as Markdown tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .contestants import PEERS
from .pricing import MODELS, PARTS
from .scenario import SCENARIOS

Run = dict[str, Any]
MARGIN = 0.02


@dataclass
class Cell:
    """One provider and scenario, summed over the traces."""

    runs: list[Run] = field(default_factory=list)

    def bill(self, contestant: str, **wanted: bool) -> Counter[str]:
        """The bill of the cheapest configuration that fits. One configuration has to serve every trace."""
        bills: defaultdict[tuple[bool, ...], Counter[str]] = defaultdict(Counter)
        for run in self.runs:
            if run["contestant"] == contestant and wanted.items() <= run.items():
                bills[run["tuned"], run["warm"], run["fleeting"]].update(run["bill"])
        return min(bills.values(), key=Counter.total)

    def cost(self, contestant: str, **wanted: bool) -> float:
        return self.bill(contestant, **wanted).total()

    def best_peer(self, **wanted: bool) -> float:
        return min(self.cost(peer, **wanted) for peer in PEERS)

    def least(self, measure: str) -> float:
        """`uncached` or `floor`, for each trace on the prompts of the run that makes it lowest."""
        traces = {run["trace"] for run in self.runs}
        return sum(min(run[measure] for run in self.runs if run["trace"] == trace) for trace in sorted(traces))

    @property
    def ours(self) -> float:
        return self.cost("warmprefix")

    @property
    def excess(self) -> float:
        return self.ours / self.best_peer() - 1


def table(head: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *rows]
    shown = ((f"{value:.3f}" if isinstance(value, float) else value for value in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in shown)


def bills(cells: dict[str, Cell]) -> str:
    peers = [(peer, tuned) for tuned in (False, True) for peer in PEERS]
    head = ["Run", "No caching", *(f"{peer} {'tuned' if tuned else 'default'}" for peer, tuned in peers)]
    rows = (
        [
            SCENARIOS[name],
            cell.least("uncached"),
            *(cell.cost(peer, tuned=tuned) for peer, tuned in peers),
            f"**{cell.ours:.3f}**",
            cell.least("floor"),
            f"{cell.excess:+.1%}",
        ]
        for name, cell in cells.items()
    )
    return table([*head, "warmprefix", "Floor", "Against best peer"], rows)


def goals(grid: dict[str, dict[str, Cell]]) -> str:
    def row(label: str, measure: Any) -> list[str]:
        return [label, *(measure(cells) for cells in grid.values())]

    def against(other: Any, **ours: bool) -> Any:
        return lambda cells: f"{cells['all'].cost('warmprefix', **ours) / other(cells['all']) - 1:+.1%}"

    def within(cells: dict[str, Cell]) -> str:
        return f"{sum(cell.excess <= MARGIN for cell in cells.values())} of {len(cells)}"

    rows = [
        row("Runs at most 2% above the best peer (goal: all)", within),
        row("The worst of them", lambda cells: f"{max(cell.excess for cell in cells.values()):+.1%}"),
        row("All together, against the best tuned peer (goal: -25%)", against(Cell.best_peer)),
        row("The same, if the peers have no hand-written warm-ups", against(lambda c: c.best_peer(warm=False))),
        row("The same, if nobody warms up", against(lambda c: c.best_peer(warm=False), warm=False)),
        row("All together, against the cheapest default (goal: -50%)", against(lambda c: c.best_peer(tuned=False))),
        row("The same, without `prewarm()`", against(lambda c: c.best_peer(tuned=False), warm=False)),
        row("All together, against the floor", against(lambda c: c.least("floor"))),
    ]
    return table(["warmprefix's bill", *(MODELS[provider] for provider in grid)], rows)


def warm_ups(grid: dict[str, dict[str, Cell]]) -> str:
    rows = (
        [
            f"{MODELS[provider]}: {SCENARIOS[name]}",
            *(cell.best_peer(tuned=True, warm=warm) for warm in (False, True)),
            *(cell.cost("warmprefix", warm=warm) for warm in (False, True)),
        ]
        for provider, cells in grid.items()
        for name, cell in cells.items()
        if any(run["warm"] for run in cell.runs)
    )
    return table(["Run", "Best tuned peer", "with warm-ups", "warmprefix", "with `prewarm()`"], rows)


def money(grid: dict[str, dict[str, Cell]]) -> str:
    ours = [cells["all"].bill("warmprefix") for cells in grid.values()]
    rows = ([label, *(f"{b[part]:.3f} ({b[part] / b.total():.0%})" for b in ours)] for part, label in PARTS.items())
    return table(["warmprefix, all together", *(MODELS[provider] for provider in grid)], rows)


def sections(runs: list[Run]) -> Iterator[str]:
    grid: defaultdict[str, defaultdict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    for run in runs:
        grid[run["provider"]][run["scenario"]].runs.append(run)
    steps = {run["trace"]: sum(request[0] == "step" for request in run["requests"]) for run in runs}
    yield f"Emulated bills in US dollars, summed over {len(steps)} trace(s) with {sum(steps.values())} steps in all."
    together = all("all" in cells for cells in grid.values())
    if together:
        yield from ("### Against the goals", goals(grid))
    for provider, cells in grid.items():
        yield from (f"### {MODELS[provider]}", bills(cells))
    if any(run["warm"] for run in runs):
        yield from ("### With and without warm-ups", warm_ups(grid))
    if together:
        yield from ("### Where the money goes", money(grid))


def markdown(runs: list[Run]) -> str:
    return "\n\n".join(sections(runs))
