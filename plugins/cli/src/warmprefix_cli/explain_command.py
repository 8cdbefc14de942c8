"""`warmprefix explain`."""

import heapq
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from .explaining.findings import CAUSES, Finding
from .explaining.page import write_page
from .explaining.reading import Entry, Reader
from .explaining.report import Cost, Report
from .explaining.wording import count, money, percent, remarks, where
from .prices import Prices
from .terminal import InputError, dollars, err, out, printable, table

JSON_VERSION = 1
_MAX_SKIPPED, _SHOWN_SKIPPED = 1000, 20
_SHOWN_MISSES = 20

HtmlOption = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write one self-contained page.")]
PricesOption = Annotated[Path | None, typer.Option("--prices", metavar="FILE", help="Your own rates, as JSON.")]


def explain(
    files: Annotated[list[Path], typer.Argument(help="Logs, oldest first. They are read as one.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every request.")] = False,
    page: HtmlOption = None,
    prices: PricesOption = None,
    model: Annotated[str, typer.Option(help="The model of requests that name none, as Gemini's bodies do.")] = "",
    fail_on_break: Annotated[bool, typer.Option("--fail-on-break", help="Exit with 1 if a prefix broke.")] = False,
    min_hit_ratio: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit with 1 if less of the input was read from cache.")
    ] = None,
) -> None:
    """Say where and why each cache miss happened, what it cost, and how to mend it."""
    check_page(page, [*files, *filter(None, [prices])])
    skipped = _Skipped()
    with closing(Report(_read(files, model.removeprefix("gemini:"), skipped), Prices(prices))) as report:
        if skipped.count > _SHOWN_SKIPPED:
            err.print(f"Skipped {skipped.count:,} lines in all.")
        if report.empty:
            raise InputError(
                "No model request was found. Give a log of warmprefix_record, or JSON Lines with one request "
                "body or request and response a line."
            )
        if as_json:
            _print_json(report, skipped)
        else:
            _show(report)
        if page:
            names = ", ".join(file.name for file in files[:3]) + (", …" if len(files) > 3 else "")
            remark = f"{count(report.totals.conversations, 'conversation')} in {names}"
            write_page(page, "Prompt cache report", remark, {"": report})

    failures, ratio = [], report.totals.hit_ratio
    if fail_on_break and report.totals.breaks:
        failures.append(f"Failed: {count(report.totals.breaks, 'break')}.")
    if min_hit_ratio is not None and (ratio is None or not ratio >= min_hit_ratio):
        failures.append(f"Failed: the hit ratio is {percent(ratio)}, and {min_hit_ratio:.1%} is required.")
    if failures:
        err.print("\n".join(failures))
        raise typer.Exit(1)


def check_page(page: Path | None, inputs: Iterable[Path]) -> None:
    if page and page.exists() and any(file.exists() and page.samefile(file) for file in inputs):
        raise InputError(f"--html would overwrite {page}, which is an input. Name another file.")


class _Skipped:
    def __init__(self) -> None:
        self.count = 0
        self.first: list[dict[str, Any]] = []

    def __call__(self, file: str, line: int, problem: str) -> None:
        self.count += 1
        if self.count <= _MAX_SKIPPED:
            self.first.append({"file": file, "line": line, "problem": problem})
        if self.count <= _SHOWN_SKIPPED:
            err.print(printable(f"Skipped line {line} of {file}: {problem}."))


def _read(files: list[Path], model: str, skipped: _Skipped) -> Iterator[Entry]:
    size = 0
    with suppress(OSError):  # The reader names the file.
        size = sum(file.stat().st_size for file in files)
    with Progress(console=err, transient=True, disable=not err.is_terminal, redirect_stdout=False) as progress:
        advance = partial(progress.advance, progress.add_task("Reading", total=size or None))
        reader = Reader(model, skipped, advance)
        for file in files:
            yield from reader.read(file)


def _request(finding: Finding, cost: Cost) -> dict[str, Any]:
    tokens = finding.tokens
    return {
        "request": finding.request,
        "conversation": None if finding.verdict == "failed" else finding.conversation,
        "file": finding.file,
        "line": finding.line,
        "model": finding.model,
        "time": finding.time,
        "verdict": finding.verdict,
        "cause": finding.cause,
        "provider_diagnosis": finding.diagnosis,
        "estimated": finding.estimated,
        "input_tokens": tokens.input,
        "cached_input_tokens": tokens.read if finding.reported else None,
        "cache_creation_input_tokens": tokens.all_written if finding.reported else None,
        "paid": cost.paid,
        "lost_tokens": finding.lost_tokens,
        "lost_cost": cost.lost,
    }


def _break(finding: Finding, cost: Cost) -> dict[str, Any]:
    place = ("section", "index", "layer", "setting", "field", "offset", "was", "now", "declared", "reason")
    return {
        "request": finding.request,
        "previous_request": finding.previous,
        "conversation": finding.conversation,
        **{name: getattr(finding.prefix_break, name) for name in place},
        "cause": finding.cause,
        "lost_tokens": finding.lost_tokens,
        "lost_cost": cost.lost,
        "mend": CAUSES[finding.cause or ""].mend,
    }


def _print_json(report: Report, skipped: _Skipped) -> None:
    totals = report.totals
    causes = [
        {name: getattr(total, name) for name in ("cause", "requests", "lost_tokens", "lost_cost")}
        | {"worst_request": total.worst.request, "mend": CAUSES[total.cause].mend}
        for total in report.causes
    ]
    summary = {
        "version": JSON_VERSION,
        "conversations": totals.conversations,
        "estimated": bool(totals.estimated),
        "input_tokens": totals.input,
        "cached_input_tokens": None if totals.hit_ratio is None else totals.read,
        "cache_creation_input_tokens": None if totals.hit_ratio is None else totals.written,
        "cache_hit_ratio": totals.hit_ratio,
        "cost": totals.cost,
        "causes": causes,
        "lifetimes": report.lifetimes.advice(),
        "fallbacks": report.fallbacks,
        "skipped_count": skipped.count,
        "skipped": skipped.first,
    }
    # The two long lists are written as they are read back, and never held whole.
    lists = {
        "breaks": (_break(*judged) for judged in report if judged[0].prefix_break),
        "requests": (_request(*judged) for judged in report),
    }
    sys.stdout.write(json.dumps(summary).removesuffix("}"))
    for name, items in lists.items():
        sys.stdout.write(f',\n"{name}": [')
        sys.stdout.writelines(f"{',' * bool(n)}\n{json.dumps(item)}" for n, item in enumerate(items))
        sys.stdout.write("]")
    sys.stdout.write("}\n")


def _say(text: str, style: str = "") -> None:
    out.print(printable(text).replace("\n", "\\n"), style=style, soft_wrap=True)


def _show(report: Report) -> None:
    totals = report.totals
    _say(
        f"{count(totals.requests, 'request')} in {count(totals.conversations, 'conversation')}, "
        f"{count(totals.breaks, 'break')}. Hit ratio: {percent(totals.hit_ratio)} "
        f"of {count(totals.input, 'input token')}{' (estimated)' * bool(totals.estimated)}.",
        "bold",
    )
    _say(money(totals))
    if report.causes:
        out.print()
        _show_misses(report)
    for rank, total in enumerate(report.causes, 1):
        title, mend = CAUSES[total.cause]
        lost = "" if total.lost_tokens is None else f", {count(total.lost_tokens, 'token')} lost"
        _say(f"{rank}. {title}: {count(total.requests, 'request')}{lost}, cost {dollars(total.lost_cost)}", "bold")
        if found := total.worst.prefix_break:
            _say(f"   Request {total.worst.request} ({total.worst.file}:{total.worst.line}), at {where(total.worst)}")
            if found.was is not None:
                _say(f"   was: {found.was or '(nothing)'}")
                _say(f"   now: {found.now or '(nothing)'}")
        _say(f"   Mend: {mend}")
    if lines := remarks(report):
        out.print()
    for line in lines:
        _say(line)


def _show_misses(report: Report) -> None:
    misses = (judged for judged in report if judged[0].cause)
    shown = heapq.nlargest(_SHOWN_MISSES, misses, key=lambda miss: (miss[1].lost or 0, miss[0].lost_tokens or 0))
    total = sum(cause.requests for cause in report.causes)
    diagnosed = any(finding.diagnosis for finding, _ in shown)
    title = "Misses" if total == len(shown) else f"The {len(shown)} costliest of {total:,} misses (--json has all)"
    rows = table(title, "request>", "cause", "place", "lost>", "cost>", *["provider says"] * diagnosed)
    for finding, cost in sorted(shown, key=lambda miss: miss[0].request):
        cells = [finding.request, CAUSES[finding.cause or ""].title, where(finding), count(finding.lost_tokens)]
        rows.add_row(*map(printable, [*cells, dollars(cost.lost), *[finding.diagnosis or ""] * diagnosed]))
    out.print(rows)
