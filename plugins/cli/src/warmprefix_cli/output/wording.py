"""The sentences that the terminal and the page share."""

from collections.abc import Iterator

from ..explaining.causes import CAUSES
from ..explaining.findings import Finding, Loss
from ..explaining.lifetimes import Advice
from ..explaining.report import Report
from ..explaining.totals import CauseTotal, Totals
from ..terminal import dollars

ADD_BODIES = "Add --bodies to see the text that changed."
_MAX_NAMES = 5


def count(number: int | None, noun: str = "") -> str:
    if number is None:
        return "unknown"
    if not noun:
        return f"{number:,}"
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(ratio: float | None) -> str:
    return "unknown" if ratio is None else f"{ratio:.1%}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def where(finding: Finding, loss: Loss) -> str:
    if loss.at and loss.at.declared:
        return f"{loss.at.place} (declared: {loss.at.reason})"
    if loss.at:
        return loss.at.place
    if finding.pause and loss.cause == "expired":
        return f"after {duration(finding.pause.seconds)}"
    return ""


def money(totals: Totals) -> str:
    bill = totals.bill
    if bill.paid is not None and bill.saving is not None:
        outcome = "saved" if bill.saving >= 0 else "cost an extra"
        return (
            f"Paid {dollars(bill.paid)}, against {dollars(bill.without_caching)} without caching: "
            f"caching {outcome} {dollars(abs(bill.saving))}."
        )
    if not totals.priced:
        return "The cost is unknown."
    known = f"For the {count(totals.priced, 'request')} with a price"
    if totals.estimated:
        known += f", {totals.estimated:,} of them estimated"
    elif totals.without_input or totals.without_output:
        known += ", less what was not reported"
    return (
        f"The whole cost is unknown. {known}: "
        f"paid {dollars(totals.paid)}, against {dollars(totals.without_caching)} without caching."
    )


def extent(total: CauseTotal) -> str:
    requests = count(total.requests, "request")
    if total.unread_tokens:
        return f"{requests}, {count(total.unread_tokens, 'token')} written"
    if total.lost_tokens is None:
        return requests
    return f"{requests}, {count(total.lost_tokens, 'token')} lost"


def dependencies(total: CauseTotal, causes: list[CauseTotal]) -> list[str]:
    """What a reader must know before fixing one cause of several."""
    sentences = []
    if total.needs:
        sentences.append(f"To save all of this, also fix: {_titles(total.needs)}.")
    blocked = [other.cause for other in causes if total.cause in other.needs]
    if blocked:
        sentences.append(f"It also stands in the way of the saving from: {_titles(blocked)}.")
    return sentences


def _titles(causes: list[str]) -> str:
    return ", ".join(CAUSES[cause].title for cause in causes)


def left_out(report: Report) -> str:
    if report.is_live:
        parts = [f"{count(number, 'request')} that {reason}" for reason, number in report.left_out.items()]
        return f"Not in this report: {'; '.join(parts)}."
    parts = [f"{count(number, 'call')} that {reason}" for reason, number in report.left_out.items()]
    return f"Left out: {'; '.join(parts)}."


def remarks(report: Report) -> list[str]:
    totals = report.totals
    source = "report" if report.is_live else "log"
    lines = [_lifetime(advice) for advice in report.lifetimes.advice() if not report.is_live or _matters(advice)]
    lines += _missing_usage(totals, source)
    if totals.unknown_models:
        names = sorted(name or "an unnamed model" for name in totals.unknown_models)
        fix = "Name it with --model, or give" if "" in totals.unknown_models else "Give"
        lines.append(f"No price is known for {', '.join(names[:_MAX_NAMES])}. {fix} your rates with --prices.")
    if totals.storage is None:
        lines.append("No price is known for storing Gemini caches of this model. Give your rates with --prices.")
    elif totals.storage:
        lines.append(f"Creating and storing Gemini caches cost {dollars(totals.storage)}.")
    if report.unread_caches.count:
        caches = count(report.unread_caches.count, "stored cache")
        lines.append(f"No request in this {source} read {caches}, which cost {dollars(report.unread_caches.cost)}.")
    if report.fallbacks:
        dropped = [f"{name} ({count(times, 'time')})" for name, times in report.fallbacks.most_common(_MAX_NAMES)]
        lines.append(f"Cache features that were refused or failed, and dropped: {', '.join(dropped)}.")
    if report.left_out:
        lines.append(left_out(report))
    lines += [f"What this {source} cannot show: {blind_spot}" for blind_spot in report.blind_spots]
    if report.warning:
        lines.append(report.warning)
    return lines


def _missing_usage(totals: Totals, source: str) -> Iterator[str]:
    if totals.estimated:
        yield (
            f"Estimated: the {source} has no usage for {count(totals.estimated, 'request')}. "
            "Their tokens, reads and costs come from their size, and leave out the output."
        )
    if totals.estimated == totals.without_input == totals.without_output:
        return
    if totals.without_input:
        yield f"The {source} has no count of input tokens for {count(totals.without_input, 'request')}."
    if totals.without_output:
        requests = count(totals.without_output, "request")
        yield f"The {source} has no count of output tokens for {requests}, as when a stream is not read to its end."


def _matters(advice: Advice) -> bool:
    return bool(advice.options[0].pauses_too_long) or advice.cheapest != advice.used


def _lifetime(advice: Advice) -> str:
    short, long = advice.options
    if advice.cheapest != advice.used:
        outcome = f"{advice.cheapest} would have saved {dollars(advice.saving)}"
    else:
        outcome = f"{advice.used} was the cheapest, by {dollars(abs(short.cost - long.cost))}"
    pauses = f"{count(short.pauses_too_long, 'pause')} outlasted {short.lifetime}"
    return f"Lifetime on {advice.model}: {outcome}. {pauses}; the longest was {duration(advice.longest_pause_seconds)}."
