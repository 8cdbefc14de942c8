"""One self-contained HTML page. It has no script, and its policy lets it load nothing."""

import html
import math
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..explaining.causes import CAUSES
from ..explaining.findings import Block, Break, Finding
from ..explaining.report import Report
from ..explaining.totals import CauseTotal, Totals
from ..terminal import InputError, dollars, without_controls
from .wording import count, dependencies, money, percent, remarks, where

_MAX_BARS = 200
_DENSE_FROM_BARS = 60
_MAX_TICKS = 20
_MAX_MAPS = 4
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def check_page(page: Path | None, inputs: Iterable[Path | None]) -> None:
    if page is None or not page.exists():
        return
    if any(file and file.exists() and page.samefile(file) for file in inputs):
        raise InputError(f"--html would overwrite {page}, which is an input. Name another file.")


def write_page(path: Path, title: str, remark: str, reports: Mapping[str, Report]) -> None:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    sections = "".join("".join(_section(name, report)) for name, report in reports.items())
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(title)}</title><style>{style}</style></head>\n"
        f'<body><h1>{_text(title)}</h1><p class="muted">{_text(remark)}</p>\n{sections}</body></html>\n'
    )
    try:
        _write_private(path, page)
    except OSError as error:
        raise InputError(f"Cannot write the page {path}: {error.strerror}. Check the path.") from None


def _write_private(path: Path, text: str) -> None:
    """The page quotes prompts, so only its owner may read it, as with a log."""
    with open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode):  # Not a pipe or a terminal.
            if mode & 0o077:
                path.chmod(0o600)
            file.truncate(0)
        file.write(text)


def _text(value: object) -> str:
    return html.escape(without_controls(value))


def _section(name: str, report: Report) -> Iterator[str]:
    yield "<section>"
    if name:
        yield f"<h2>{_text(name)}</h2>"
    yield from _figures(report.totals)
    yield "<h3>Input tokens by request</h3>"
    yield from _chart(report)
    if report.causes:
        yield "<h3>Causes, by cost</h3>"
        yield from _causes(report.causes)
    yield from _maps(report)
    lines = remarks(report)
    if report.totals.bill.paid is None:
        lines.insert(0, money(report.totals))
    for line in lines:
        yield f'<p class="muted">{_text(line)}</p>'
    yield "</section>\n"


def _figures(totals: Totals) -> Iterator[str]:
    bill = totals.bill
    figures = {
        "read from cache": percent(totals.hit_ratio),
        "paid": dollars(bill.paid),
        "without caching": dollars(bill.without_caching),
        "saving": dollars(bill.saving),
    }
    yield '<div class="figures">'
    for label, value in figures.items():
        about = "~" if totals.estimated and value != "unknown" else ""
        yield f"<div><b>{about}{value}</b>{label}</div>"
    noun = "break" if totals.breaks == 1 else "breaks"
    yield f"<div><b>{count(totals.breaks)}</b>{noun} in {count(totals.requests, 'request')}</div></div>"


@dataclass
class _Bar:
    first_request: int
    tokens: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    broke: bool = False
    causes: str = ""

    def add(self, finding: Finding) -> None:
        tokens = finding.tokens
        self.tokens.update(read=0, written=0, plain=0)  # In the order in which they are drawn.
        if finding.reported:
            self.tokens.update(read=tokens.read, written=tokens.all_written, plain=tokens.plain)
        else:
            self.tokens.update(unreported=tokens.input)
        self.requests += 1
        if finding.prefix_break:
            self.broke = True
        if finding.losses:
            self.causes = ", ".join(CAUSES[loss.cause].title for loss in finding.losses)

    @property
    def height(self) -> float:
        return self.tokens.total() / self.requests


def _chart(report: Report) -> Iterator[str]:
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
        yield from _bar(bar, top, labelled=number % per_tick == 0)

    yield '</div><p class="legend">'
    parts = ["read", "written", "plain"]
    if any(bar.tokens["unreported"] for bar in bars):
        parts.append("unreported")
    for part in parts:
        yield f'<span><i class="{part}"></i>{part}</span>'
    yield '<span><b class="alarm">▼</b> break</span>'
    if per_bar > 1:
        yield f"<span>Each bar is the mean of {per_bar} requests.</span>"
    yield "</p>"


def _bar(bar: _Bar, top: float, *, labelled: bool) -> Iterator[str]:
    means = {part: tokens / bar.requests for part, tokens in bar.tokens.items() if tokens}
    tip = [f"request {bar.first_request}"]
    if bar.requests > 1:
        tip = [f"mean of {bar.requests} requests from {bar.first_request}"]
    tip += [f"{mean:,.0f} {part}" for part, mean in means.items()]
    if bar.causes:
        tip.append(bar.causes)

    classes = "bar broke" if bar.broke else "bar"
    yield f'<div class="{classes}" title="{", ".join(tip)}" style="height:{bar.height / top:.1%}">'
    for part, mean in means.items():
        yield f'<i class="{part}" style="flex:{mean:.0f}"></i>'
    if labelled:
        yield f"<small>{bar.first_request}</small>"
    yield "</div>"


def _causes(causes: list[CauseTotal]) -> Iterator[str]:
    yield '<table><tr><th>cause<th class="n">requests<th class="n">tokens lost<th class="n">cost<th>fix</tr>'
    for total in causes:
        cause = CAUSES[total.cause]
        title, fix = cause.title, cause.mend
        yield f"<tr><td><b>{title}</b>"
        for number in (
            count(total.requests),
            count(total.unread_tokens or total.lost_tokens),
            dollars(total.lost_cost),
        ):
            yield f'<td class="n">{number}'
        yield f"<td>{' '.join([fix, *dependencies(total, causes)])}</tr>"
    yield "</table>"


def _maps(report: Report) -> Iterator[str]:
    broken = [(total, total.worst_loss.at) for total in report.causes if total.worst_loss.at]
    if broken:
        yield "<h3>Where the prompt broke</h3>"
        for total, place in broken[:_MAX_MAPS]:
            yield from _break(total, place)
        yield '<p class="legend"><span><i class="intact"></i>unchanged</span>'
        yield '<span><i class="lost"></i>after the break</span></p>'
    elif report.blocks:
        yield "<h3>The last prompt</h3>"
        yield from _map(report.blocks, None)


def _break(total: CauseTotal, place: Break) -> Iterator[str]:
    finding = total.worst
    yield f"<p><b>Request {finding.request}: {CAUSES[total.cause].title}</b>"
    yield f" at {_text(where(finding, total.worst_loss))}"
    if finding.diagnosis:
        yield f". The provider says: {_text(finding.diagnosis)}"
    yield "</p>"
    if place.blocks:
        yield from _map(place.blocks, place.intact_bytes)
    if place.was is not None and place.now is not None:
        was = _text(place.was.replace("\n", "\\n"))
        now = _text(place.now.replace("\n", "\\n"))
        yield f"<pre><span>was</span> {was}\n<span>now</span> {now}</pre>"


def _map(blocks: list[Block], intact_bytes: int | None) -> Iterator[str]:
    """Small blocks are drawn wider than they are, so that their names can be read."""
    total = max(sum(block.size for block in blocks), 1)
    start = 0
    yield '<div class="map">'
    for position, (name, size) in enumerate(blocks):
        intact_share = 1.0
        classes = ""
        if intact_bytes is not None:
            intact_share = min(max(intact_bytes - start, 0) / max(size, 1), 1)
            is_last = position == len(blocks) - 1
            if start <= intact_bytes and (intact_bytes < start + size or is_last):
                classes = "cut"
        label = f"{_text(name)} <small>{size / 1000:,.1f} kB</small>"
        yield f'<div style="flex:{size / total:.4f}" title="{_text(name)}: {size:,} bytes">'
        yield f'<i class="{classes}" style="width:{intact_share:.1%}"></i><span>{label}</span></div>'
        start += size
    yield "</div>"
