"""The parts that a log's page and the live page share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..explaining.causes import CAUSES
from ..explaining.findings import Block, Break
from ..explaining.report import Report
from ..explaining.totals import CauseTotal, Totals
from ..terminal import dollars
from .markup import sentence, text
from .wording import count, dependencies, extent, money, percent, remarks, where

_MAX_MAPS = 4


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""
    tone: str = ""


def section(name: str, heading: str, parts: Iterable[str]) -> str:
    """Nothing, if there are no parts. The live page knows a section again by `name`."""
    content = "".join(parts)
    if not content:
        return ""
    return f'<section data-key="{name}"><h3>{heading}</h3>{content}</section>\n'


def figures(report: Report, *more: Figure) -> str:
    totals = report.totals
    bill = totals.bill
    about = "~" if totals.estimated else ""

    def figure(label: str, value: str, note: str = "", tone: str = "") -> Figure:
        if value.startswith(("unknown", "≥")):
            return Figure(label, value, note, tone)
        return Figure(label, about + value, note, tone)

    paid = known_part(bill.paid_at_least, is_whole=False) if bill.paid is None else dollars(bill.paid)
    shown = [
        figure("Input from cache", percent(totals.hit_ratio), f"of {count(totals.input, 'token')}"),
        figure("Paid", paid, f"for {count(totals.requests, 'request')}"),
        figure("Saved by caching", *_saved(totals)),
        figure("Lost to misses", *_lost(report)),
        *more,
    ]
    return f'<div class="figures" data-key="figures">{"".join(map(_figure, shown))}</div>\n'


def _saved(totals: Totals) -> tuple[str, str]:
    """One request that was cut must not hide what is known of the others."""
    bill = totals.bill
    if bill.without_caching is not None:
        return dollars(bill.saving), f"{dollars(bill.without_caching)} without it"
    if bill.saving is None and totals.priced and totals.storage is not None:
        return dollars(totals.without_caching - totals.paid - totals.storage), "as far as known: see the notes"
    return dollars(bill.saving), "see the notes"


def _lost(report: Report) -> tuple[str, str, str]:
    totals = report.totals
    lost = sum(total.known_cost for total in report.causes)
    unknown = {total.cause: total.requests for total in report.causes if total.lost_cost is None}
    note = f"in {count(totals.requests_that_lost, 'request')}"
    unjudged = unknown.get("unreported", 0)
    if 0 < unjudged < totals.requests:
        note += f", leaving out {unjudged:,} not reported"
        del unknown["unreported"]
    return known_part(lost, is_whole=not unknown), note, "alarm" if lost > 0 else ""


def known_part(known: float, *, is_whole: bool) -> str:
    if is_whole:
        return dollars(known)
    return f"≥\N{NO-BREAK SPACE}{dollars(known)}" if known else "unknown"


def _figure(figure: Figure) -> str:
    label, value, note, tone = figure
    return f'<div>{sentence(label)}<b class="{tone}">{value}</b><small>{note}</small></div>'


def causes(report: Report) -> str:
    totals = report.causes
    if not totals:
        return ""
    rows = "".join(_cause(total, report, totals[0].known_cost) for total in totals)
    return section("causes", "Causes, by cost", [f'<ol class="causes">{rows}</ol>'])


def _cause(total: CauseTotal, report: Report, highest_cost: float) -> str:
    share = max(total.known_cost, 0) / highest_cost if highest_cost > 0 else 0
    return (
        f'<li data-key="{total.cause}"><div><p><b>{CAUSES[total.cause].title}</b>'
        f'<b class="n">{dollars(total.lost_cost)}</b></p>'
        f'<div class="share"><i style="width:{share:.0%}"></i></div><small>{extent(total)}</small></div>'
        f"<p>{sentence(report.fix(total.cause))} <small>{' '.join(dependencies(total, report.causes))}</small></p></li>"
    )


def maps(report: Report) -> str:
    broken = [(total, total.worst_loss.at) for total in report.causes if total.worst_loss.at]
    if not broken:
        return section("maps", "The last prompt", _map(report.blocks, None))
    parts = ["".join(_break(total, place)) for total, place in broken[:_MAX_MAPS]]
    key = '<span><i class="intact"></i>unchanged</span><span><i class="lost"></i>after the break</span>'
    return section("maps", "Where the prompt broke", [*parts, f'<p class="legend">{key}</p>'])


def _break(total: CauseTotal, place: Break) -> Iterator[str]:
    finding = total.worst
    yield f'<div class="break" data-key="{total.cause}">'
    yield f"<p><b>Request {finding.request}: {CAUSES[total.cause].title}</b>"
    yield f" at {text(where(finding, total.worst_loss))}"
    if finding.diagnosis:
        yield f". The provider says: {text(finding.diagnosis)}"
    yield "</p>"
    yield from _map(place.blocks, place.intact_bytes)
    yield quotation(place)
    yield "</div>"


def quotation(place: Break) -> str:
    """Nothing, unless the bodies of both requests were kept."""
    if place.was is None or place.now is None:
        return ""
    was = text(place.was.replace("\n", "\\n"))
    now = text(place.now.replace("\n", "\\n"))
    return f"<pre><span>was</span> {was}\n<span>now</span> {now}</pre>"


def notes(report: Report) -> str:
    lines = remarks(report)
    if report.totals.bill.paid is None:
        lines.insert(0, money(report.totals))
    return section("notes", "Notes", (f'<p class="muted">{sentence(line)}</p>' for line in lines))


def _map(blocks: list[Block], intact_bytes: int | None) -> Iterator[str]:
    """Small blocks are drawn wider than they are, so that their names can be read."""
    if not blocks:
        return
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
        label = f"{text(name)} <small>{size / 1000:,.1f} kB</small>"
        yield f'<div style="flex:{size / total:.4f}" title="{text(name)}: {size:,} bytes">'
        yield f'<i class="{classes}" style="width:{intact_share:.1%}"></i><span>{label}</span></div>'
        start += size
    yield "</div>"
