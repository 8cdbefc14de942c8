"""Turning the rewriting on, for one client or for all."""

from functools import partial
from os import PathLike
from typing import Any, TypeVar

from warmprefix import Config, ConfigError
from warmprefix_record import intercept, intercept_all

from ._estimate import OnEstimate, estimating
from ._flow import flow
from ._target import Options

Client = TypeVar("Client")

_KEY = "warmprefix_optimize"


def optimize(
    client: Client,
    pin_system: bool = False,
    config: Config | str | PathLike[str] | None = None,
    *,
    on_estimate: OnEstimate | None = None,
) -> Client:
    """Make the requests of this client and its later copies cache well, and return the client.

    It takes a client of the Anthropic, OpenAI or Gemini SDK, boto3's for `bedrock-runtime`, or an httpx client, and
    raises `ConfigError` for anything else.

    Markers go where requests have been seen to repeat, for as long as they have been seen to wait. Tools keep the
    order first seen, and requests that would write the same prefix wait for the first. With `pin_system`, the lines
    of the system prompt that change follow the history as notes. `config` is as a conversation's, for lifetimes,
    waits and models. A request that cannot be rewritten is sent as it came. A second call replaces the options.

    A request waits at most half its timeout. One that the server stores, and that has both instructions and a leading
    message of your own, is neither rewritten nor pinned.

    `on_estimate` is told what each request would have used as it was given. It is called as for `estimate`.
    """
    interceptor = partial(flow, options=_options(pin_system, config), on_estimate=on_estimate)
    intercept(client, interceptor, key=_KEY, rewrites=True, verb="optimize")
    return client


def optimize_all(pin_system: bool = False, config: Config | str | PathLike[str] | None = None) -> None:
    """`optimize` every SDK, httpx and httpx2 client of this process, whether it is made before or after.

    A client that was given to `optimize` keeps its own options. A second call replaces these.
    """
    intercept_all(partial(flow, options=_options(pin_system, config)), key=_KEY, rewrites=True)


def estimate(
    client: Client,
    on_estimate: OnEstimate,
    pin_system: bool = False,
    config: Config | str | PathLike[str] | None = None,
) -> Client:
    """Change no request, and say of each what it would have used under `optimize` with these options.

    `on_estimate` is called when a reply has been read, perhaps by the garbage collector, so it must take no lock.
    """
    interceptor = _estimator(on_estimate, pin_system, config)
    intercept(client, interceptor, key=(_KEY, pin_system), rewrites=True, verb="estimate")
    return client


def estimate_all(
    on_estimate: OnEstimate, pin_system: bool = False, config: Config | str | PathLike[str] | None = None
) -> None:
    """`estimate` for every client. Call it before `optimize_all`, to see requests as they were given."""
    intercept_all(_estimator(on_estimate, pin_system, config), key=(_KEY, pin_system), rewrites=True)


def _estimator(on_estimate: OnEstimate, pin_system: bool, config: Config | str | PathLike[str] | None) -> partial[Any]:
    options = _options(pin_system, config)._replace(is_estimate=True)
    return partial(estimating, options=options, on_estimate=on_estimate)


def _options(pin_system: bool, config: Config | str | PathLike[str] | None) -> Options:
    if isinstance(config, str | PathLike):
        config = Config.from_file(config)
    if not isinstance(config, Config | None):
        raise ConfigError(f"config must be a warmprefix.Config or a file's path, not a {type(config).__name__}.")
    return Options(pin_system, config or Config())
