"""`warmprefix replay`."""

import json
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from warmprefix import Conversation, Usage, WarmprefixError
from warmprefix.toolkit import PrefixBreak, TokenUsage
from warmprefix_gemini import close_caches
from warmprefix_testing import Emulator

from .explain_command import HtmlOption, PricesOption, check_page
from .explaining.page import write_page
from .explaining.reading import Entry
from .explaining.report import Report
from .prices import Prices
from .replaying import LAYOUTS, Layout, Run, play
from .targets import BUILT_IN, server_client
from .terminal import InputError, dollars, err, out, printable, table
from .traces import SAMPLE, Trace, read_trace


def replay(
    traces: Annotated[list[Path] | None, typer.Argument(help="Recorded runs. Default: a built-in one.")] = None,
    model: Annotated[str, typer.Option(help="As provider:model.")] = "anthropic:claude-opus-5-5",
    base_url: Annotated[str | None, typer.Option(help="A server of your own. It gets a dummy key.")] = None,
    live: Annotated[bool, typer.Option("--live", help="The real API, with your key. Asks first.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    page: HtmlOption = None,
    prices: PricesOption = None,
) -> None:
    """Play an agent run with a status that changes every step, in three prompt layouts."""
    provider = model.partition(":")[0]
    Conversation(model)  # Names a bad model string before any work is done.
    if live and base_url:
        raise InputError("--live and --base-url name two different servers. Give one of them.")
    if provider not in BUILT_IN and not live:
        raise InputError(f"Only {', '.join(BUILT_IN)} can be emulated or given a URL. Use --live for {provider}.")
    played = [read_trace(path) for path in traces or [SAMPLE]]
    check_page(page, [*(traces or ()), *filter(None, [prices])])
    rates = Prices(prices)

    if base_url:
        source, told = "server", f"Figures reported by {base_url}."
        runs = _play_all(played, model, lambda: server_client(provider, base_url), shared=True)
    elif live:
        source, told = "live", "Figures reported by the provider."
        _confirm(played, model)
        runs = _play_all(played, model, lambda: None, shared=True)
    else:
        source, told = "emulator", "Figures from the emulator: estimates, not a provider's. Nothing was spent."
        runs = _play_all(played, model, lambda: Emulator().client(provider))

    with ExitStack() as stack:
        layouts, reports = {}, {}
        for layout, title in LAYOUTS.items():
            own = [run for run in runs if run.layout == layout]
            entries = (Entry(run.trace, 0, event) for run in own for event in run.events)
            reports[title] = stack.enter_context(closing(Report(entries, rates)))
            layouts[layout] = _summary(own) | {"cost": reports[title].totals.cost}
        if as_json:
            print(json.dumps({"model": model, "source": source, "emulated": source == "emulator", "layouts": layouts}))
        else:
            _show(runs, layouts, model, told)
        if page:
            write_page(page, f"Three prompt layouts on {model}", told, reports)


def _play_all(traces: list[Trace], model: str, client: Callable[[], Any], shared: bool = False) -> list[Run]:
    runs = []
    try:
        for trace in traces:
            # Notes go first: on a shared server, only a later layout can find the tools already cached.
            for layout in reversed(LAYOUTS):
                runs.append(play(trace, layout, model, client(), f"Run {uuid.uuid4().hex[:8]}." if shared else ""))
    except WarmprefixError:
        raise
    except Exception as error:
        raise InputError(f"The request failed: {type(error).__name__}: {error}") from error
    finally:
        close_caches()
    return runs


def _confirm(traces: list[Trace], model: str) -> None:
    emulated = model if model.partition(":")[0] in BUILT_IN else "openai-chat:any"
    runs = _play_all(traces, emulated, lambda: Emulator().client(emulated))
    tokens, requests = sum(run.usage.input_tokens for run in runs), sum(len(_requests(run)) for run in runs)
    err.print(f"This sends {requests} requests with about {tokens:,} input tokens to {printable(model)}, on your key.")
    typer.confirm("Go on?", abort=True, err=True)


def _requests(run: Run) -> list[TokenUsage]:
    return [event for event in run.events if isinstance(event, TokenUsage)]


def _figures(requests: list[TokenUsage]) -> dict[str, Any]:
    usage = sum((request.usage for request in requests), Usage())
    # Gemini's misses have a verdict but no figure, and must count against the ratio.
    known = sum(request.usage.input_tokens for request in requests if request.verdict != "unreported")
    return {
        "input_tokens": usage.input_tokens,
        "cached_input_tokens": usage.cached_input_tokens,
        "cache_creation_input_tokens": usage.cache_creation_input_tokens,
        "cache_hit_ratio": usage.cached_input_tokens / known if known else None,
    }


def _summary(runs: list[Run]) -> dict[str, Any]:
    breaks = [event.declared for run in runs for event in run.events if isinstance(event, PrefixBreak)]
    return _figures([request for run in runs for request in _requests(run)]) | {
        "declared_breaks": breaks.count(True),
        "undeclared_breaks": breaks.count(False),
        "requests": [
            {"trace": run.trace, "request": number, **_figures([request]), "verdict": request.verdict}
            for run in runs
            for number, request in enumerate(_requests(run))
        ],
    }


def _cells(figures: dict[str, Any]) -> list[str]:
    if figures["cache_hit_ratio"] is None:
        return [f"{figures['input_tokens']:,}", "?", "?", "?"]
    counts = (figures[name] for name in ("input_tokens", "cached_input_tokens", "cache_creation_input_tokens"))
    return [*(f"{count:,}" for count in counts), f"{figures['cache_hit_ratio']:.0%}"]


def _show(runs: list[Run], layouts: dict[Layout, dict[str, Any]], model: str, told: str) -> None:
    columns = ("input>", "read>", "written>", "hit>")
    for run in sorted(runs, key=lambda run: list(LAYOUTS).index(run.layout)):
        out.print(printable(f"{run.trace}: {LAYOUTS[run.layout]}"), style="bold")
        rows = table("", "request>", *columns, "verdict")
        for number, request in enumerate(_requests(run)):
            rows.add_row(str(number), *_cells(_figures([request])), request.verdict)
        out.print(rows)
    totals = table(f"Totals on {model}", "layout", *columns, "breaks>", "undeclared>")
    for layout, summary in layouts.items():
        breaks = summary["declared_breaks"] + summary["undeclared_breaks"]
        totals.add_row(layout, *_cells(summary), str(breaks), str(summary["undeclared_breaks"]))
    out.print(totals)
    bill = table("The bill", "layout", "paid>", "without caching>", "saving>")
    for layout, summary in layouts.items():
        bill.add_row(layout, *(dollars(summary["cost"][name]) for name in ("paid", "without_caching", "saving")))
    out.print(bill)
    out.print(printable(told))
