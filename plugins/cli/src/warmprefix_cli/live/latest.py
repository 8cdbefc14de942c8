"""The top of the live page: the latest miss, what it cost, why, and what to do."""

from collections.abc import Iterator

from ..explaining.causes import CAUSES
from ..explaining.report import Priced, Report
from ..output.markup import sentence, text
from ..output.sections import quotation
from ..output.wording import ADD_BODIES, count, where
from ..terminal import dollars
from .times import time_tag


def latest(miss: Priced | None, report: Report, *, has_bodies: bool) -> str:
    """Screen readers announce the inner part, so it must change only with the miss."""
    if not report.totals.requests:
        return _card("waiting", "", "")  # A region is announced only if it was there before its content.
    if miss is None:
        return _card("", _no_miss(report), "")
    content = f'<div data-key="miss {miss.finding.request}">{"".join(_miss(miss, report))}</div>'

    footer = []
    since = report.totals.requests - 1 - miss.finding.request
    if since:
        footer.append(f"No loss is known in the {count(since, 'request')} since.")
    if not has_bodies and miss.finding.prefix_break:
        footer.append(ADD_BODIES)
    return _card("missed", content, sentence(" ".join(footer)))


def _card(tone: str, announced: str, footer: str) -> str:
    return (
        f'<section class="latest {tone}" data-key="latest">'
        f'<div aria-live="polite" aria-atomic="true">{announced}</div><small>{footer}</small></section>\n'
    )


def _no_miss(report: Report) -> str:
    headline = "None so far."
    if not report.totals.reported_ratio.sent:
        headline = "Not known: no reply has had cache figures."
    return f'<h3>Latest miss</h3><p class="headline">{headline}</p>'


def _miss(miss: Priced, report: Report) -> Iterator[str]:
    finding, cost, _ = miss
    about = [f"request {finding.request}", f"conversation #{finding.conversation}", text(finding.model)]
    yield f"<h3>{' · '.join(filter(None, ['Latest miss', time_tag(finding.time), *about]))}</h3>"

    titles = ", ".join(dict.fromkeys(CAUSES[loss.cause].title for loss in finding.losses))
    price = "cost unknown" if cost.lost is None else f"{dollars(cost.lost)} lost"
    yield f'<p class="headline">{titles[0].upper()}{titles[1:]}: <span class="alarm">{price}</span></p>'

    for loss in finding.losses:
        facts = []
        if loss.unread:
            facts.append(f"{count(loss.unread_tokens, 'token')} written and not read since")
        elif loss.tokens:
            facts.append(f"{count(loss.tokens, 'token')} not read from the cache")
        if loss.at:
            facts.append(f"{CAUSES[loss.cause].title} at {text(where(finding, loss))}")
        elif place := where(finding, loss):
            facts.append(place)
        if facts:
            yield f'<p class="muted">{"; ".join(facts)}</p>'
        if loss.at:
            yield quotation(loss.at)
        yield f"<p><b>Fix:</b> {sentence(report.fix(loss.cause))}</p>"
    if finding.diagnosis:
        yield f'<p class="muted">The provider says: {text(finding.diagnosis)}</p>'
