"""The report for a terminal."""

import heapq

from rich.console import Console

from ..explaining.causes import CAUSES
from ..explaining.findings import Finding
from ..explaining.report import Report
from ..explaining.totals import CauseTotal
from ..terminal import dollars, printable, table
from .wording import count, dependencies, extent, money, percent, remarks, where

_SHOWN_MISSES = 20


def print_report(report: Report, console: Console) -> None:
    totals = report.totals
    estimated = " (estimated)" if totals.estimated else ""
    lacks_input = totals.without_input or totals.left_out_unknown
    at_least = "at least " if lacks_input and not totals.estimated else ""
    headline = (
        f"{count(totals.requests, 'request')} in {count(totals.conversations, 'conversation')}, "
        f"{count(totals.breaks, 'break')}. Hit ratio: {percent(totals.hit_ratio)} "
        f"of {at_least}{count(totals.input, 'input token')}{estimated}."
    )
    _say(console, headline, "bold")
    _say(console, money(totals))
    if report.causes:
        console.print()
        _print_misses(report, console)
    for rank, total in enumerate(report.causes, 1):
        _print_cause(rank, total, report, console)
    lines = remarks(report)
    if lines:
        console.print()
    for line in lines:
        _say(console, line)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(printable(text).replace("\n", "\\n"), style=style, soft_wrap=True)


def _print_misses(report: Report, console: Console) -> None:
    misses = report.misses()
    shown = heapq.nlargest(_SHOWN_MISSES, misses, key=lambda miss: (miss.cost.lost or 0, miss.finding.lost_tokens or 0))
    if not shown:
        return
    title = "Misses"
    if report.forgotten:
        title = f"The costliest misses of the last {report.totals.requests - report.forgotten:,} requests"
    elif report.totals.misses > len(shown):
        title = f"The {len(shown)} costliest of {report.totals.misses:,} misses"
        if not report.is_live:
            title += " (--json has all)"
    columns = ["request>", "cause", "place", "lost>", "cost>"]
    diagnosed = any(miss.finding.diagnosis for miss in shown)
    if diagnosed:
        columns.append("provider says")

    rows = table(title, *columns)
    for finding, cost, _ in sorted(shown, key=lambda miss: miss.finding.request):
        for loss, loss_cost in zip(finding.losses, cost.losses, strict=True):
            is_first = loss is finding.losses[0]
            number = str(finding.request) if is_first else ""
            tokens = count(loss.unread_tokens or loss.tokens)
            cells = [number, CAUSES[loss.cause].title, where(finding, loss), tokens, dollars(loss_cost)]
            if diagnosed and is_first:
                cells.append(finding.diagnosis or "")
            rows.add_row(*map(printable, cells))
    console.print(rows, soft_wrap=False)


def _print_cause(rank: int, total: CauseTotal, report: Report, console: Console) -> None:
    cause = CAUSES[total.cause]
    _say(console, f"{rank}. {cause.title}: {extent(total)}, cost {dollars(total.lost_cost)}", "bold")

    worst = total.worst
    place = total.worst_loss.at
    if place:
        _say(console, f"   Request {worst.request}{_place_in_log(worst)}, at {where(worst, total.worst_loss)}")
        if place.was is not None:
            _say(console, f"   was: {place.was or '(nothing)'}")
            _say(console, f"   now: {place.now or '(nothing)'}")
    _say(console, f"   Fix: {report.fix(total.cause)}")
    for sentence in dependencies(total, report.causes):
        _say(console, f"   {sentence}")


def _place_in_log(finding: Finding) -> str:
    if not finding.file:
        return ""
    item = "" if finding.item is None else f", item {finding.item}"
    return f" ({finding.file}:{finding.line}{item})"
