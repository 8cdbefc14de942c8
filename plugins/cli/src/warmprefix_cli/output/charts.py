"""Charts of input tokens, as stacked bars."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..explaining.causes import CAUSES
from ..explaining.findings import Finding
from ..explaining.report import Report

_MAX_BARS = 200
_DENSE_FROM_BARS = 60
_MAX_TICKS = 10


def parts_of(finding: Finding) -> dict[str, int]:
    """Its input tokens, in the order in which they are drawn."""
    tokens = finding.tokens
    if finding.reported:
        return {"read": tokens.read, "written": tokens.all_written, "plain": tokens.plain}
    return {"read": 0, "written": 0, "plain": 0, "unreported": tokens.input}


def stack(parts: Mapping[str, float]) -> str:
    return "".join(f'<i class="{part}" style="flex:{size:.0f}"></i>' for part, size in parts.items() if size)


def legend(parts: list[str], mark: str, remark: str = "") -> str:
    keys = "".join(f'<span><i class="{part}"></i>{part}</span>' for part in parts)
    return f'<p class="legend">{keys}<span><b class="alarm">▼</b> {mark}</span><span>{remark}</span></p>'


@dataclass
class _Bar:
    first_request: int
    tokens: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    broke: bool = False
    causes: str = ""

    def add(self, finding: Finding) -> None:
        self.tokens.update(parts_of(finding))
        self.requests += 1
        if finding.prefix_break:
            self.broke = True
        if finding.losses:
            self.causes = ", ".join(CAUSES[loss.cause].title for loss in finding.losses)

    @property
    def height(self) -> float:
        return self.tokens.total() / self.requests


def chart_by_request(report: Report) -> Iterator[str]:
    per_bar = math.ceil(report.totals.requests / _MAX_BARS)
    bars: list[_Bar] = []
    for finding, _, _ in report:
        if finding.request % per_bar == 0:
            bars.append(_Bar(finding.request))
        bars[-1].add(finding)

    top = max([1, *(bar.height for bar in bars)])
    per_tick = math.ceil(len(bars) / _MAX_TICKS)
    classes = "chart dense" if len(bars) > _DENSE_FROM_BARS else "chart"
    yield f'<div class="{classes}"><span class="top">{top:,.0f}</span>'
    for number, bar in enumerate(bars):
        yield _bar(bar, top, labelled=number % per_tick == 0)
    yield "</div>"

    parts = ["read", "written", "plain"]
    if any(bar.tokens["unreported"] for bar in bars):
        parts.append("unreported")
    remark = f"Each bar is the mean of {per_bar} requests." if per_bar > 1 else ""
    yield legend(parts, "break", remark)


def _bar(bar: _Bar, top: float, *, labelled: bool) -> str:
    means = {part: tokens / bar.requests for part, tokens in bar.tokens.items() if tokens}
    tip = [f"request {bar.first_request}"]
    if bar.requests > 1:
        tip = [f"mean of {bar.requests} requests from {bar.first_request}"]
    tip += [f"{mean:,.0f} {part}" for part, mean in means.items()]
    if bar.causes:
        tip.append(bar.causes)

    classes = "bar broke" if bar.broke else "bar"
    content = stack(means)
    if labelled:
        content += f"<small>{bar.first_request}</small>"
    return f'<div class="{classes}" title="{", ".join(tip)}" style="height:{bar.height / top:.1%}">{content}</div>'
