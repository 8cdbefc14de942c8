"""The options that commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from warmprefix_prices import Prices

from .terminal import InputError, err, printable

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, with every request.")]
HtmlOption = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write one self-contained page.")]
PricesOption = Annotated[Path | None, typer.Option("--prices", metavar="FILE", help="Your own rates, as JSON.")]
OptimizeOption = Annotated[bool, typer.Option("--optimize", help="Cache what requests are seen to repeat.")]
PinSystemOption = Annotated[
    bool, typer.Option("--pin-system", help="Also move the system prompt's changing lines behind the history.")
]
LogOption = Annotated[Path | None, typer.Option("--log", metavar="FILE", help="Append the requests here, for explain.")]
BodiesOption = Annotated[bool, typer.Option("--bodies", help="Record prompts too, to quote what changed.")]
UpstreamOption = Annotated[
    list[str] | None,
    typer.Option("--upstream", metavar="NAME=URL", help="Where the proxy sends /NAME. May be repeated."),
]

_NAMED_MODELS = 5


class Watching(NamedTuple):
    """What `run` and `serve` do with each request."""

    optimize: bool
    pin_system: bool
    log: Path | None
    bodies: bool
    prices: Prices


def prepare_log(path: Path) -> int:
    """Fail before the program has spent anything. Returns how much the file already holds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("ab") as file:
            return file.tell()
    except OSError as error:
        raise InputError(f"Cannot write the log {path}: {error.strerror}.") from None


def read_prices(path: Path | None) -> Prices:
    return Prices.from_file(path) if path else Prices()


def warn_of_unused_prices(prices: Prices, models: Iterable[str]) -> None:
    if warning := unused_prices_line(prices, models):
        err.print(printable(warning))


def unused_prices_line(prices: Prices, models: Iterable[str]) -> str | None:
    """One file may serve many logs, so this speaks only where a model went without a rate of the user's."""
    names = sorted(models)
    unused = prices.unused(names)
    at_list_price = [name for name in names if prices.unused([name]) == prices.unused([])]
    if not unused or not at_list_price:
        return None
    return (
        f"Warning: no request used the rates for {', '.join(unused[:_NAMED_MODELS])} in --prices, "
        f"and it has none for {', '.join(at_list_price[:_NAMED_MODELS])}. Check the spelling."
    )
