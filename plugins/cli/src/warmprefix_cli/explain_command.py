"""`warmprefix explain`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from warmprefix_prices import Prices

from .explaining.log_report import LogReport
from .explaining.totals import CauseTotal, Totals
from .logs.entries import Entry
from .logs.reading import LogFile, Skip, find_logs, read_logs
from .options import HtmlOption, JsonOption, PricesOption, read_prices, warn_of_unused_prices
from .output.as_json import json_parts
from .output.page import check_page, write_page
from .output.text import print_report
from .output.wording import count, left_out, percent
from .providers import missing_packages
from .terminal import InputError, err, out, printable

_KEPT_SKIPS = 1000
_SHOWN_SKIPS = 20
_NAMED_FILES = 3


def explain(
    paths: Annotated[list[Path], typer.Argument(help="Logs, or folders of them. They are read as one.")],
    as_json: JsonOption = False,
    page: HtmlOption = None,
    prices: PricesOption = None,
    model: Annotated[str, typer.Option(help="The model of requests that name none, as Gemini's bodies do.")] = "",
    fail_on_break: Annotated[bool, typer.Option("--fail-on-break", help="Exit with 1 if a prefix broke.")] = False,
    min_hit_ratio: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit with 1 if less of the input was read from cache.")
    ] = None,
) -> None:
    """Say where and why each cache miss happened, what it cost, and how to fix it.

    It reads warmprefix's own logs, request bodies, HAR files, and the logs of LiteLLM, OpenTelemetry,
    Claude Code and Codex.
    """
    files = find_logs(paths)
    check_page(page, [prices, *(file.path for file in files)])
    rates = read_prices(prices)
    skips = _Skips()
    with _open_report(files, model.removeprefix("gemini:").removeprefix("bedrock:"), rates, skips) as report:
        warn_of_unused_prices(rates, report.totals.models)
        if as_json:
            sys.stdout.writelines(json_parts(report, skips.first, skips.count))
        else:
            print_report(report, out)
        if page:
            names = [path.name for path in paths[:_NAMED_FILES]]
            if len(paths) > _NAMED_FILES:
                names.append("…")
            remark = f"{count(report.totals.conversations, 'conversation')} in {', '.join(names)}"
            write_page(page, "Prompt cache report", remark, {"": report})

    failures = _failed_gates(report.totals, fail_on_break, min_hit_ratio)
    if failures:
        err.print("\n".join(failures))
        raise typer.Exit(1)


def print_explanation(log: Path, prices: Prices, *, optimized: bool, pinned: bool) -> list[CauseTotal]:
    """Print the report on a log to stderr, and return its causes. Raises `InputError` if it has no request."""
    with _open_report(find_logs([log]), "", prices, _Skips(), optimized=optimized, pinned=pinned) as report:
        print_report(report, err)
        warn_of_unused_prices(prices, report.totals.models)
        return report.causes


class _Skips:
    """Counts what could not be read, and tells of the first of it."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Skip] = []

    def add(self, skip: Skip) -> None:
        self.count += 1
        if self.count <= _KEPT_SKIPS:
            self.first.append(skip)
        if self.count <= _SHOWN_SKIPS:
            place = f"line {skip.line} of {skip.file}" if skip.line else skip.file
            err.print(printable(f"Skipped {place}: {skip.problem}."))


@contextmanager
def _open_report(
    files: list[LogFile], model: str, prices: Prices, skips: _Skips, *, optimized: bool = False, pinned: bool = False
) -> Iterator[LogReport]:
    entries = _read_with_progress(files, model, skips)
    with closing(LogReport(entries, prices, optimized=optimized, pinned=pinned)) as report:
        if skips.count > _SHOWN_SKIPS:
            err.print(f"Skipped {skips.count:,} lines in all.")
        if report.empty and report.left_out:
            raise InputError(f"No model request was found. {left_out(report)}")
        if report.empty and missing_packages():
            err.print(f"Requests to some APIs cannot be read without {', '.join(missing_packages())}.")
        if report.empty:
            raise InputError(
                "No model request was found. Give a log of warmprefix_record, LiteLLM, OpenTelemetry, Claude Code "
                "or Codex, a HAR file, or JSON Lines with one request body or request and response a line."
            )
        yield report


def _read_with_progress(files: list[LogFile], model: str, skips: _Skips) -> Iterator[Entry]:
    size = 0
    with suppress(OSError):  # The reader names the file.
        size = sum(file.path.stat().st_size for file in files)
    with Progress(console=err, transient=True, disable=not err.is_terminal, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=size or None)
        yield from read_logs(files, model, skips.add, partial(progress.advance, task))


def _failed_gates(totals: Totals, fail_on_break: bool, min_hit_ratio: float | None) -> list[str]:
    failures = []
    # A conversation that tidies its prefix after an expiry loses nothing by it.
    breaks = totals.breaks - totals.breaks_on_expiry
    if fail_on_break and breaks:
        failures.append(f"Failed: {count(breaks, 'break')}.")
    if min_hit_ratio is not None:
        ratio = totals.hit_ratio
        is_reached = ratio is not None and ratio >= min_hit_ratio
        if not is_reached:
            failures.append(f"Failed: the hit ratio is {percent(ratio)}, and {min_hit_ratio:.1%} is required.")
    return failures
