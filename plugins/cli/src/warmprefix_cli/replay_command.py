"""`warmprefix replay`."""

import json
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from warmprefix import Conversation, Usage, WarmprefixError
from warmprefix.toolkit import PrefixBreak, TokenUsage, reset_memory

from .explaining.log_report import LogReport
from .logs.entries import Entry
from .options import HtmlOption, JsonOption, PricesOption, read_prices, warn_of_unused_prices
from .output.page import check_page, write_page
from .providers import PACKAGES, adapter_class
from .replaying import LAYOUTS, Layout, Run, play
from .targets import emulator_client, server_client
from .terminal import InputError, dollars, err, out, printable, table
from .traces import SAMPLE, Trace, read_trace

Json = dict[str, Any]

_COUNT_KEYS = ("input_tokens", "cached_input_tokens", "cache_creation_input_tokens")
_COUNT_COLUMNS = ("input>", "read>", "written>", "hit>")


def replay(
    traces: Annotated[list[Path] | None, typer.Argument(help="Recorded runs. Default: a built-in one.")] = None,
    model: Annotated[str, typer.Option(help="As provider:model.")] = "anthropic:claude-opus-5-5",
    base_url: Annotated[str | None, typer.Option(help="A server of your own. It gets a dummy key.")] = None,
    live: Annotated[bool, typer.Option("--live", help="The real API, with your key. Asks first.")] = False,
    as_json: JsonOption = False,
    page: HtmlOption = None,
    prices: PricesOption = None,
) -> None:
    """Play an agent run with a status that changes every step, in three prompt layouts."""
    provider, _, model_name = model.partition(":")
    if provider in PACKAGES:
        adapter_class(provider)  # Names the package to install, if it is missing.
    Conversation(model)  # Names a bad model string before any work is done.
    if live and base_url:
        raise InputError("--live and --base-url name two different servers. Give one of them.")
    if provider not in PACKAGES and not live:
        raise InputError(f"Only {', '.join(PACKAGES)} can be emulated or given a URL. Use --live for {provider}.")
    played = [read_trace(path) for path in traces or [SAMPLE]]
    check_page(page, [prices, *(traces or ())])
    rates = read_prices(prices)
    warn_of_unused_prices(rates, [model_name])

    if base_url:
        source = "server"
        remark = f"Figures reported by {base_url}."
        runs = _play_all(played, model, lambda: server_client(provider, base_url), cache_is_shared=True)
    elif live:
        source = "live"
        remark = "Figures reported by the provider."
        _confirm(played, model)
        runs = _play_all(played, model, lambda: None, cache_is_shared=True)
    else:
        source = "emulator"
        remark = "Figures from the emulator: estimates, not a provider's. Nothing was spent."
        runs = _play_all(played, model, lambda: emulator_client(provider), cache_is_shared=False)

    with ExitStack() as stack:
        summaries = {}
        reports = {}
        for layout, title in LAYOUTS.items():
            own_runs = [run for run in runs if run.layout == layout]
            entries = (Entry(run.trace, 0, event) for run in own_runs for event in run.events)
            reports[title] = stack.enter_context(closing(LogReport(entries, rates)))
            summaries[layout] = _summary(own_runs) | {"cost": asdict(reports[title].totals.bill)}
        if as_json:
            print(
                json.dumps({"model": model, "source": source, "emulated": source == "emulator", "layouts": summaries})
            )
        else:
            _print_runs(runs)
            _print_totals(summaries, model)
            out.print(printable(remark))
        if page:
            write_page(page, f"Three prompt layouts on {model}", remark, reports)


def _play_all(traces: list[Trace], model: str, make_client: Callable[[], Any], *, cache_is_shared: bool) -> list[Run]:
    runs = []
    try:
        for trace in traces:
            # Notes go first: on a shared server, only a later layout can find the tools already cached.
            for layout in reversed(LAYOUTS):
                salt = f"Run {uuid.uuid4().hex[:8]}." if cache_is_shared else ""
                runs.append(play(trace, layout, model, make_client(), salt))
    except WarmprefixError:
        raise
    except Exception as error:
        raise InputError(f"The request failed: {type(error).__name__}: {error}") from error
    finally:
        reset_memory()  # It deletes any stored caches.
    return runs


def _confirm(traces: list[Trace], model: str) -> None:
    emulated = model if model.partition(":")[0] in PACKAGES else "openai-chat:any"
    adapter_class(emulated.partition(":")[0])
    runs = _play_all(traces, emulated, lambda: emulator_client(emulated), cache_is_shared=False)
    tokens = sum(run.usage.input_tokens for run in runs)
    requests = sum(len(_requests(run)) for run in runs)
    err.print(f"This sends {requests} requests with about {tokens:,} input tokens to {printable(model)}, on your key.")
    typer.confirm("Go on?", abort=True, err=True)


def _requests(run: Run) -> list[TokenUsage]:
    return [event for event in run.events if isinstance(event, TokenUsage)]


def _figures(requests: list[TokenUsage]) -> Json:
    usage = sum((request.usage for request in requests), Usage())
    # Gemini's misses have a verdict but no figure, and must count against the ratio.
    known = sum(request.usage.input_tokens for request in requests if request.verdict != "unreported")
    counts = {key: getattr(usage, key) for key in _COUNT_KEYS}
    return counts | {"cache_hit_ratio": usage.cached_input_tokens / known if known else None}


def _summary(runs: list[Run]) -> Json:
    breaks = [event for run in runs for event in run.events if isinstance(event, PrefixBreak)]
    declared = [event for event in breaks if event.declared]
    rows = []
    for run in runs:
        for number, request in enumerate(_requests(run)):
            rows.append({"trace": run.trace, "request": number, **_figures([request]), "verdict": request.verdict})
    figures = _figures([request for run in runs for request in _requests(run)])
    return figures | {
        "declared_breaks": len(declared),
        "undeclared_breaks": len(breaks) - len(declared),
        "requests": rows,
    }


def _cells(figures: Json) -> list[str]:
    if figures["cache_hit_ratio"] is None:
        return [f"{figures['input_tokens']:,}", "?", "?", "?"]
    counts = [f"{figures[key]:,}" for key in _COUNT_KEYS]
    return [*counts, f"{figures['cache_hit_ratio']:.0%}"]


def _print_runs(runs: list[Run]) -> None:
    for run in sorted(runs, key=lambda run: list(LAYOUTS).index(run.layout)):
        out.print(printable(f"{run.trace}: {LAYOUTS[run.layout]}"), style="bold")
        rows = table("", "request>", *_COUNT_COLUMNS, "verdict")
        for number, request in enumerate(_requests(run)):
            rows.add_row(str(number), *_cells(_figures([request])), request.verdict)
        out.print(rows)


def _print_totals(summaries: dict[Layout, Json], model: str) -> None:
    totals = table(f"Totals on {model}", "layout", *_COUNT_COLUMNS, "breaks>", "undeclared>")
    bill = table("The bill", "layout", "paid>", "without caching>", "saving>")
    for layout, summary in summaries.items():
        breaks = summary["declared_breaks"] + summary["undeclared_breaks"]
        totals.add_row(layout, *_cells(summary), str(breaks), str(summary["undeclared_breaks"]))
        bill.add_row(layout, *(dollars(summary["cost"][key]) for key in ("paid", "without_caching", "saving")))
    out.print(totals)
    out.print(bill)
