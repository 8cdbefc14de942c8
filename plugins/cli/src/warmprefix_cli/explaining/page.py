"""One self-contained HTML page. It has no script, and its policy lets it load nothing."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..terminal import InputError, dollars, printable
from .findings import CAUSES, Block, Finding
from .report import CauseSum, Report
from .wording import count, money, percent, remarks, where

_MAX_BARS = 200
_MAX_TICKS = 20
_MAX_MAPS = 4
_PARTS = ("read", "written", "plain", "unreported")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _text(value: object) -> str:
    return html.escape(printable(value))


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
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the page {path}: {error.strerror}. Check the path.") from None


def _section(name: str, report: Report) -> Iterator[str]:
    totals, cost = report.totals, report.totals.cost
    about = "~" if totals.estimated else ""
    figures = {
        "read from cache": percent(totals.hit_ratio),
        "paid": dollars(cost["paid"]),
        "without caching": dollars(cost["without_caching"]),
        "saving": dollars(cost["saving"]),
    }
    figures = {label: value if value == "unknown" else about + value for label, value in figures.items()}
    figures[f"break{'s' * (totals.breaks != 1)} in {count(totals.requests, 'request')}"] = count(totals.breaks)
    yield f'<section>{f"<h2>{_text(name)}</h2>" if name else ""}<div class="figures">'
    yield from (f"<div><b>{value}</b>{label}</div>" for label, value in figures.items())
    yield "</div><h3>Input tokens by request</h3>"
    yield from _chart(report)
    if report.causes:
        yield "<h3>Causes, by cost</h3>"
        yield from _causes(report.causes)
    broken = [total.worst for total in report.causes if total.worst.prefix_break][:_MAX_MAPS]
    yield f"<h3>{'Where the prompt broke' if broken else 'The last prompt'}</h3>"
    for finding in broken:
        yield from _break(finding)
    if broken:
        yield '<p class="legend"><span><i class="intact"></i>unchanged</span>'
        yield '<span><i class="lost"></i>after the break</span></p>'
    else:
        yield from _map(report.blocks, None)
    lines = ([] if cost["paid"] is not None else [money(totals)]) + remarks(report)
    yield from (f'<p class="muted">{_text(line)}</p>' for line in lines)
    yield "</section>\n"


@dataclass
class _Bar:
    first: int
    parts: list[int]
    requests: int = 0
    broke: bool = False
    cause: str = ""

    @property
    def height(self) -> float:
        return sum(self.parts) / self.requests


def _chart(report: Report) -> Iterator[str]:
    group, bars = -(-report.totals.requests // _MAX_BARS), list[_Bar]()
    for finding, _ in report:
        if finding.request % group == 0:
            bars.append(_Bar(finding.request, [0] * len(_PARTS)))
        bar, tokens = bars[-1], finding.tokens
        parts = (tokens.read, tokens.all_written, tokens.plain, 0) if finding.reported else (0, 0, 0, tokens.input)
        bar.parts = [old + new for old, new in zip(bar.parts, parts, strict=True)]
        bar.requests += 1
        bar.broke |= finding.prefix_break is not None
        bar.cause = CAUSES[finding.cause].title if finding.cause else bar.cause

    top, tick = max([1, *(bar.height for bar in bars)]), -(-len(bars) // _MAX_TICKS)
    yield f'<div class="chart{" dense" * (len(bars) > 60)}"><span class="top">{top:,.0f}</span>'
    for number, bar in enumerate(bars):
        means = {name: size / bar.requests for name, size in zip(_PARTS, bar.parts, strict=True) if size}
        name = f"request {bar.first}" if group == 1 else f"mean of {bar.requests} requests from {bar.first}"
        tip = ", ".join(filter(None, [name, *(f"{size:,.0f} {part}" for part, size in means.items()), bar.cause]))
        yield f'<div class="bar{" broke" * bar.broke}" title="{tip}" style="height:{bar.height / top:.1%}">'
        yield from (f'<i class="{part}" style="flex:{size:.0f}"></i>' for part, size in means.items())
        yield f"<small>{bar.first}</small></div>" if number % tick == 0 else "</div>"
    shown = [part for n, part in enumerate(_PARTS) if n < 3 or any(bar.parts[n] for bar in bars)]
    yield '</div><p class="legend">'
    yield from (f'<span><i class="{part}"></i>{part}</span>' for part in shown)
    yield '<span><b class="alarm">▼</b> break</span>'
    yield f"<span>Each bar is the mean of {group} requests.</span></p>" if group > 1 else "</p>"


def _causes(causes: list[CauseSum]) -> Iterator[str]:
    yield '<table><tr><th>cause<th class="n">requests<th class="n">tokens lost<th class="n">cost<th>mend</tr>'
    for total in causes:
        title, mend = CAUSES[total.cause]
        numbers = (count(total.requests), count(total.lost_tokens), dollars(total.lost_cost))
        yield f"<tr><td><b>{title}</b>" + "".join(f'<td class="n">{n}' for n in numbers) + f"<td>{mend}</tr>"
    yield "</table>"


def _break(finding: Finding) -> Iterator[str]:
    found = finding.prefix_break
    assert found and finding.cause
    yield f"<p><b>Request {finding.request}: {CAUSES[finding.cause].title}</b> at {_text(where(finding))}"
    yield f". The provider says: {_text(finding.diagnosis)}</p>" if finding.diagnosis else "</p>"
    yield from _map(found.blocks, found.intact_bytes)
    if found.was is not None and found.now is not None:
        was, now = (_text(text.replace("\n", "\\n")) for text in (found.was, found.now))
        yield f"<pre><span>was</span> {was}\n<span>now</span> {now}</pre>"


def _map(blocks: list[Block], intact: int | None) -> Iterator[str]:
    """Small blocks are drawn wider than they are, so that their names can be read."""
    total, start = max(sum(block.size for block in blocks), 1), 0
    yield '<div class="map">'
    for number, (name, size) in enumerate(blocks):
        last = number == len(blocks) - 1
        share = 1 if intact is None else min(max(intact - start, 0) / max(size, 1), 1)
        marked = intact is not None and start <= intact and (intact < start + size or last)
        label = f"{_text(name)} <small>{size / 1000:,.1f} kB</small>"
        yield f'<div style="flex:{size / total:.4f}" title="{_text(name)}: {size:,} bytes">'
        yield f'<i class="{"cut" * marked}" style="width:{share:.1%}"></i><span>{label}</span></div>'
        start += size
    yield "</div>"
