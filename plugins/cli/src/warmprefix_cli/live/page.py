"""The live page. Its script fetches it again and again, so it holds nothing that changes with time alone."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path

from warmprefix_proxy import Page

from ..explaining.report import Report
from ..explaining.saving import Saving
from ..output.charts import legend, stack
from ..output.markup import POLICY, STYLE, document, sentence, text
from ..output.sections import Figure, causes, figures, maps, notes, section
from ..output.wording import count, duration, left_out, percent
from ..terminal import dollars
from .conversation_list import conversation_list
from .history import History, Period
from .latest import latest
from .times import time_tag
from .window import View

_HERE = Path(__file__).parent
_STYLE = STYLE.read_text(encoding="utf-8") + (_HERE / "page.css").read_text(encoding="utf-8")
_SCRIPT = (_HERE / "page.js").read_text(encoding="utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"{POLICY}; script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_LEAST_BARS = 24


def live_page(view: View, flag: str, saving: Saving, exports: list[str], *, has_bodies: bool) -> Page:
    report = view.report
    title = "warmprefix"
    if report.totals.hit_ratio is not None:
        title = f"{report.totals.hit_ratio:.0%} from cache · warmprefix"
    mode = f"Rewriting requests with {flag}" if report.optimized else "Watching, and changing nothing"

    parts = [latest(view.latest_miss, report, has_bodies=has_bodies)]
    if report.totals.requests:
        parts += [
            figures(report, *_saving(flag, saving, was_on=report.optimized)),
            section("history", "Hit ratio over time", _chart(view.history)),
            causes(report),
            maps(report),
            notes(report),
            conversation_list(report),
        ]
    else:
        parts.append(_welcome(report, exports))
    body = (
        f'<header><h1>warmprefix</h1><p id="mode" class="muted">{sentence(mode)}</p>'
        f'<p id="status" role="status"></p></header>\n<main>{"".join(parts)}</main><script>{_SCRIPT}</script>'
    )
    return Page(document(title, f"<style>{_STYLE}</style>", body), _POLICY)


def _welcome(report: Report, exports: list[str]) -> str:
    failures = f'<p class="alarm">{text(left_out(report))}</p>' if report.left_out else ""
    lines = "\n".join(map(text, exports))
    return (
        f'<section class="welcome" data-key="welcome"><h3>Waiting for the first request</h3>{failures}'
        '<p class="muted">Each cache miss will show here as its reply ends, with its cost, its cause and the fix.</p>'
        f"<p>To send a program here, set these in its shell, and start it as usual with its own keys:</p>"
        f"<pre>{lines}</pre>"
        "<p>Or let warmprefix start it, behind a proxy and a page of its own:</p>"
        "<pre>warmprefix run -- COMMAND</pre>"
        '<p class="muted">If nothing arrives, look for a base URL in the program\'s code or settings.</p></section>'
    )


def _saving(flag: str, saving: Saving, *, was_on: bool) -> Iterator[Figure]:
    if not saving.requests:
        return
    label = f"{flag} saved" if was_on else f"{flag} would save"
    note = "net of its own writes"
    if saving.unpriced_requests:
        note = f"leaving out {count(saving.unpriced_requests, 'request')} of unknown cost"

    if saving.unpriced_requests == saving.requests:
        yield Figure(label, "unknown", "no request has a price")
    elif saving.dollars > saving.margin:
        yield Figure(label, f"~{dollars(saving.dollars)}", note, "good")
    elif saving.dollars < -saving.margin:
        label = f"{flag} cost an extra" if was_on else f"{flag} would add"
        yield Figure(label, f"~{dollars(-saving.dollars)}", note, "alarm")
    else:
        yield Figure(label, "nothing", note)


def _chart(history: History) -> Iterator[str]:
    if not history.periods:
        return
    first = min(history.periods)
    end = max(max(history.periods) + 1, first + _LEAST_BARS)
    yield '<div class="chart over-time" role="img" aria-label="The share of input read from the cache, over time">'
    yield '<span class="top">100%</span>'
    for key in range(first, end):
        yield _bar(history.periods.get(key))
    yield f'</div><p class="axis">{time_tag(first * history.width)}{time_tag(end * history.width)}</p>'
    yield legend(["read", "written", "plain"], "miss", f"Each bar is {duration(history.width)}.")


def _bar(period: Period | None) -> str:
    if period is None:
        return '<div class="bar"></div>'
    classes = "bar broke" if period.misses else "bar"
    tip = f"{count(period.requests, 'request')}, {period.misses:,} missed. Hit ratio: {percent(period.hit_ratio)}"
    parts = {"read": period.read, "written": period.written, "plain": period.plain}
    if period.hit_ratio is None:
        parts = {"unreported": 1}
    return f'<div class="{classes}" title="{tip}">{stack(parts)}</div>'
