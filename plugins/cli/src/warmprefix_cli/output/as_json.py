"""The report as one JSON object. Keys may be added within a version, and never change their meaning."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ..explaining.causes import CAUSES
from ..explaining.findings import Break
from ..explaining.report import Priced, Report
from ..explaining.totals import CauseTotal
from ..logs.reading import Skip

VERSION = 1
_PLACE_KEYS = ("section", "index", "layer", "setting", "field", "offset", "was", "now", "declared", "reason")

Json = dict[str, Any]


def json_parts(report: Report, skipped: list[Skip], skipped_count: int) -> Iterator[str]:
    totals = report.totals
    has_cache_figures = totals.hit_ratio is not None
    summary = {
        "version": VERSION,
        "formats": report.formats,
        "conversations": totals.conversations,
        "estimated": bool(totals.estimated),
        "input_tokens": totals.input,
        "cached_input_tokens": totals.read if has_cache_figures else None,
        "cache_creation_input_tokens": totals.written if has_cache_figures else None,
        "output_tokens": totals.output,
        "requests_without_input": totals.without_input,
        "requests_without_output": totals.without_output,
        "cache_hit_ratio": totals.hit_ratio,
        "cost": asdict(totals.bill),
        "causes": [_cause(total, report) for total in report.causes],
        "unread_caches": {"count": report.unread_caches.count, "cost": report.unread_caches.cost},
        "lifetimes": [asdict(advice) for advice in report.lifetimes.advice()],
        "fallbacks": report.fallbacks,
        "cannot_show": list(report.blind_spots),
        "left_out": report.left_out.total(),
        "skipped_count": skipped_count,
        "skipped": [skip._asdict() for skip in skipped],
    }
    if report.forgotten:
        summary["forgotten_requests"] = report.forgotten
    # The two long lists are written as they are read back, and never held whole.
    yield json.dumps(summary).removesuffix("}")
    yield from _list("breaks", (_break(priced, report) for priced in report.misses() if priced.finding.prefix_break))
    yield from _list("requests", (_request(priced) for priced in report))
    yield "}\n"


def _list(key: str, items: Iterable[Json]) -> Iterator[str]:
    yield f',\n"{key}": ['
    separator = "\n"
    for item in items:
        yield separator + json.dumps(item)
        separator = ",\n"
    yield "]"


def _cause(total: CauseTotal, report: Report) -> Json:
    return {
        "cause": total.cause,
        "requests": total.requests,
        "lost_tokens": total.lost_tokens,
        "lost_cost": total.lost_cost,
        "unread_tokens": total.unread_tokens,
        "needs": total.needs,
        "worst_request": total.worst.request,
        "mend": _mend(total.cause, report),
    }


def _mend(cause: str, report: Report) -> str:
    """In the same words for a log and for the proxy."""
    return CAUSES[cause].fix(optimized=report.optimized, pinned=report.pinned)


def _request(priced: Priced) -> Json:
    finding, cost, _ = priced
    tokens = finding.tokens
    return {
        "request": finding.request,
        "conversation": None if finding.verdict == "failed" else finding.conversation,
        "file": finding.file,
        "line": finding.line,
        "item": finding.item,
        "model": finding.model,
        "time": finding.time,
        "verdict": finding.verdict,
        "cause": finding.cause,
        "provider_diagnosis": finding.diagnosis,
        "estimated": finding.estimated,
        "input_tokens": tokens.input,
        "cached_input_tokens": tokens.read if finding.reported else None,
        "cache_creation_input_tokens": tokens.all_written if finding.reported else None,
        "output_tokens": tokens.output,
        "input_unknown": tokens.lacks_input,
        "output_unknown": tokens.lacks_output,
        "paid": cost.paid,
        "lost_tokens": finding.lost_tokens,
        "lost_cost": cost.lost,
        "causes": _losses(priced),
    }


def _break(priced: Priced, report: Report) -> Json:
    finding, cost, _ = priced
    first = finding.losses[0]
    return {
        "request": finding.request,
        "previous_request": finding.previous,
        "conversation": finding.conversation,
        **_place(first.at),
        "cause": first.cause,
        "lost_tokens": finding.lost_tokens,
        "lost_cost": cost.lost,
        "mend": _mend(first.cause, report),
        "causes": _losses(priced),
    }


def _losses(priced: Priced) -> list[Json]:
    return [
        {
            "cause": loss.cause,
            **_place(loss.at),
            "lost_tokens": loss.tokens,
            "lost_cost": cost,
            "unread_tokens": loss.unread_tokens,
            "needs": sorted(loss.needs),
        }
        for loss, cost in zip(priced.finding.losses, priced.cost.losses, strict=True)
    ]


def _place(found: Break | None) -> Json:
    if found is None:
        return {}
    return {key: getattr(found, key) for key in _PLACE_KEYS}
