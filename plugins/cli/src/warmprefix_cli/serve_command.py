"""`warmprefix serve`."""

import logging
import signal
from pathlib import Path
from typing import Annotated

import typer

from warmprefix import Config

from .options import (
    BodiesOption,
    LogOption,
    OptimizeOption,
    PinSystemOption,
    PricesOption,
    UpstreamOption,
    Watching,
    read_prices,
)
from .proxying import allow_many_connections, describe, open_proxy, require_proxy
from .terminal import InputError, err


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    upstreams: UpstreamOption = None,
    optimize: OptimizeOption = False,
    pin_system: PinSystemOption = False,
    log: LogOption = None,
    bodies: BodiesOption = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A configuration, for models, lifetimes and waits.")
    ] = None,
    prices: PricesOption = None,
    redis: Annotated[
        str | None, typer.Option(metavar="URL", help="With --optimize, twins also wait for those of other processes.")
    ] = None,
) -> None:
    """Serve a proxy for programs in any language, with a live page of their cache misses.

    It only watches, unless --optimize is given. On SIGTERM or Ctrl-C it finishes the open streams, and on a second
    one it cuts them.
    """
    require_proxy()
    from warmprefix_proxy import read_upstreams

    if redis is not None:
        _share(redis, is_optimizing=optimize or pin_system)
    proxy, _ = open_proxy(
        Watching(optimize or pin_system, pin_system, log, bodies, read_prices(prices)),
        upstreams=read_upstreams(upstreams or []),
        host=host,
        port=port,
        config=Config.from_file(config) if config else None,
    )
    allow_many_connections()
    logging.basicConfig(format="%(asctime)s warmprefix: %(message)s")
    logging.getLogger("warmprefix.proxy").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: proxy.finish())
    with proxy:
        describe(proxy)
        print("\n".join(proxy.exports), flush=True)
        proxy.wait()


def _share(url: str, *, is_optimizing: bool) -> None:
    try:
        from warmprefix_redis import share
    except ImportError:
        raise InputError(
            "--redis needs warmprefix-redis. From the root of warmprefix's clone: pip install ./plugins/redis"
        ) from None
    share(url)
    if not is_optimizing:
        err.print("warmprefix: without --optimize no request waits, so Redis is not used.")
