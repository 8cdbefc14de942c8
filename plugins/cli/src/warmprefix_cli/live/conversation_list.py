"""The live page's list of conversations, each of which opens into its requests."""

from collections.abc import Iterator

from ..explaining.causes import CAUSES
from ..explaining.report import Priced, Report
from ..output.charts import parts_of, stack
from ..output.markup import sentence, text
from ..output.sections import known_part, section
from ..output.wording import count, percent, where
from ..terminal import dollars
from .times import time_tag

_MOST_CONVERSATIONS = 50
_COLUMNS = (
    '<div class="columns" aria-hidden="true"><span>no.</span><span>model</span><span class="n">latest</span>'
    '<span class="n">requests</span><span class="n">read</span><span class="n">paid</span><span class="n">lost</span>'
    "</div>"
)
_HEAD = (
    '<thead><tr><th class="n">request<th class="wide">time<th class="n">input<th class="wide"><th class="n">read'
    '<th class="n wide">written<th class="n wide">paid<th>outcome</thead>'
)
_VERDICTS = {"hit": "hit", "cold": "nothing to read yet", "no_marker": "no marker", "unreported": "not reported"}


def conversation_list(report: Report) -> str:
    by_activity: dict[int, list[Priced]] = {}
    for priced in report:
        number = priced.finding.conversation
        by_activity[number] = requests = by_activity.pop(number, [])
        requests.append(priced)

    # The newest first, and not the most active, so that no row moves past another under its reader's eyes.
    shown = sorted(list(by_activity)[-_MOST_CONVERSATIONS:], reverse=True)
    rows = "".join(_conversation(number, by_activity[number]) for number in shown)
    parts = [_COLUMNS, f"<div>{rows}</div>"]
    for line in _limits(report, len(shown)):
        parts.append(f"<p><small>{sentence(line)}</small></p>")
    return section("conversations", "Conversations", parts)


def _limits(report: Report, shown: int) -> Iterator[str]:
    totals = report.totals
    if shown < totals.conversations:
        yield f"Shown: the {shown} most recently active of {totals.conversations:,}."
    if report.forgotten:
        kept = totals.requests - report.forgotten
        yield f"This list and `/report.json` hold the last {kept:,} requests. The totals above are of all."


def _conversation(number: int, requests: list[Priced]) -> str:
    findings = [priced.finding for priced in requests]
    reported = [finding.tokens for finding in findings if finding.reported and not finding.estimated]
    sent = sum(tokens.input for tokens in reported)
    hit_ratio = sum(tokens.read for tokens in reported) / sent if sent else None
    paid = _sum([_paid(priced) for priced in requests])
    lost = _sum([priced.cost.lost for priced in requests if priced.finding.losses])
    tone = "alarm" if any(finding.has_lost for finding in findings) else "muted"
    noun = "request" if len(requests) == 1 else "requests"

    largest = max(finding.tokens.input for finding in findings)
    rows = "".join(_request(priced, largest) for priced in reversed(requests))
    return (
        f'<details data-key="{findings[0].opener}"><summary><b>#{number}</b>'
        f'<span class="model">{text(findings[-1].model)}</span>'
        f'<span class="n wide muted">{time_tag(findings[-1].time)}</span>'
        f"{_cell(count(len(requests)), noun)}{_cell(percent(hit_ratio), 'read')}"
        f"{_cell(paid, 'paid')}{_cell(lost, 'lost', tone)}</summary>"
        f"<table>{_HEAD}<tbody>{rows}</tbody></table></details>"
    )


def _cell(value: str, unit: str, tone: str = "") -> str:
    return f'<span class="n {tone}">{value}<span class="unit"> {unit}</span></span>'


def _paid(priced: Priced) -> float | None:
    tokens = priced.finding.tokens
    return None if tokens.lacks_input or tokens.lacks_output else priced.cost.paid


def _sum(amounts: list[float | None]) -> str:
    return known_part(sum(amount or 0 for amount in amounts), is_whole=None not in amounts)


def _request(priced: Priced, largest: int) -> str:
    finding = priced.finding
    tokens = finding.tokens
    size, read, written = count(tokens.input), count(tokens.read), count(tokens.all_written)
    if finding.estimated:
        size = f"~{size}"
    if finding.estimated or not finding.reported:
        read = written = "?"
    bar = f'<div style="width:{tokens.input / max(largest, 1):.0%}">{stack(parts_of(finding))}</div>'
    return (
        f'<tr data-key="{finding.request}"><td class="n">{finding.request}<td class="wide">{time_tag(finding.time)}'
        f'<td class="n">{size}<td class="wide tokens">{bar}<td class="n">{read}<td class="n wide">{written}'
        f'<td class="n wide">{dollars(_paid(priced))}<td>{_outcome(priced)}</tr>'
    )


def _outcome(priced: Priced) -> str:
    finding, cost, _ = priced
    if not finding.losses:
        return _VERDICTS.get(finding.verdict, finding.verdict)
    lines = []
    for loss, loss_cost in zip(finding.losses, cost.losses, strict=True):
        title = CAUSES[loss.cause].title
        if not finding.has_lost:
            lines.append(title)
            continue
        details = [f'<b class="alarm">{title}</b>', text(where(finding, loss)), dollars(loss_cost)]
        lines.append(" · ".join(filter(None, details)))
    return "<br>".join(lines)
