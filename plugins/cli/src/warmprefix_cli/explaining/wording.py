"""The sentences that the terminal and the page share."""

from typing import Any

from ..terminal import dollars
from .findings import Finding
from .report import Report, Totals

_NAMED_MODELS = 5


def count(number: int | None, noun: str = "") -> str:
    if number is None:
        return "unknown"
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if noun else f"{number:,}"


def percent(ratio: float | None) -> str:
    return "unknown" if ratio is None else f"{ratio:.1%}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def where(finding: Finding) -> str:
    if found := finding.prefix_break:
        return found.place + (f" (declared: {found.reason})" if found.declared else "")
    return f"after {duration(finding.pause.seconds)}" if finding.pause and finding.cause == "expired" else ""


def money(totals: Totals) -> str:
    cost = totals.cost
    if cost["paid"] is not None:
        outcome = f"caching {'saved' if cost['saving'] >= 0 else 'cost an extra'} {dollars(abs(cost['saving']))}"
        return f"Paid {dollars(cost['paid'])}, against {dollars(cost['without_caching'])} without caching: {outcome}."
    if not totals.priced:
        return "The cost is unknown."
    return (
        f"The whole cost is unknown. For the {count(totals.priced, 'request')} with a price: "
        f"paid {dollars(totals.paid)}, against {dollars(totals.without_caching)} without caching."
    )


def _lifetime(advice: dict[str, Any]) -> str:
    (short, long), start = advice["options"], f"Lifetime on {advice['model']}:"
    if advice["cheapest"] != advice["used"]:
        outcome = f"{advice['cheapest']} would have saved {dollars(advice['saving'])}"
    else:
        outcome = f"{advice['used']} was the cheapest, by {dollars(abs(short['cost'] - long['cost']))}"
    pauses = f"{count(short['pauses_too_long'], 'pause')} outlasted {short['lifetime']}"
    return f"{start} {outcome}. {pauses}; the longest was {duration(advice['longest_pause_seconds'])}."


def remarks(report: Report) -> list[str]:
    totals, lines = report.totals, [_lifetime(advice) for advice in report.lifetimes.advice()]
    if totals.estimated:
        lines.append(
            f"Estimated: the log has no usage for {count(totals.estimated, 'request')}. "
            "Their tokens, reads and costs come from their size, and leave out the output."
        )
    if totals.unknown_models:
        names = ", ".join(sorted(name or "an unnamed model" for name in totals.unknown_models)[:_NAMED_MODELS])
        mend = "Name it with --model, or give" if "" in totals.unknown_models else "Give"
        lines.append(f"No price is known for {names}. {mend} your rates with --prices.")
    if totals.storage is None:
        lines.append("No price is known for storing Gemini caches of this model. Give your rates with --prices.")
    elif totals.storage:
        lines.append(f"Creating and storing Gemini caches cost {dollars(totals.storage)}.")
    if report.fallbacks:
        dropped = ", ".join(f"{name} ({count(n, 'time')})" for name, n in report.fallbacks.most_common(_NAMED_MODELS))
        lines.append(f"Cache features that were refused or failed, and dropped: {dropped}.")
    return lines
