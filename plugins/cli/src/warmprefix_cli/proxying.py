"""Starting the proxy, which is a package of its own, and running a command behind it."""

import errno
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warmprefix import Config

from .options import Watching, prepare_log
from .providers import missing_packages
from .running.waiting import Ending, run_to_end
from .terminal import InputError, err, printable

if TYPE_CHECKING:
    from warmprefix_proxy import Proxy

    from .live import LiveReport

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # As a shell has them.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_MOST_OPEN_FILES = 10_240  # macOS refuses more.
_NO_REQUESTS = """\
warmprefix saw no model request succeed. A program must take its base URL from ANTHROPIC_BASE_URL, OPENAI_BASE_URL or \
GOOGLE_GEMINI_BASE_URL, and have none in its own code or settings. Some need more:
  Codex          sh -c 'codex -c openai_base_url="$OPENAI_BASE_URL"'
  Claude Code    no ANTHROPIC_BASE_URL under env in its settings.json
  Vercel AI SDK  for Gemini, baseURL: process.env.GOOGLE_GEMINI_BASE_URL + "/v1beta"
For a URL that only settings can hold, as pi's or opencode's for Gemini, use warmprefix serve, whose port is fixed."""


def require_proxy() -> None:
    try:
        import_module("warmprefix_proxy")
    except ImportError:
        raise InputError(
            "This needs the package warmprefix-proxy. From the root of warmprefix's clone: pip install ./plugins/proxy"
        ) from None


def open_proxy(watching: Watching, config: Config | None = None, **settings: Any) -> tuple["Proxy", "LiveReport"]:
    """It listens, and does not serve yet."""
    from warmprefix_proxy import Proxy, Settings

    from .live import LiveReport

    if watching.log:
        prepare_log(watching.log.expanduser())
    report = LiveReport(watching.prices, config, optimized=watching.optimize, pinned=watching.pin_system)
    whole = Settings(
        optimize=watching.optimize,
        pin_system=watching.pin_system,
        log=watching.log,
        bodies=watching.bodies,
        config=config,
        token=os.environ.get("WARMPREFIX_TOKEN", "").strip(),
        **settings,
    )
    _collect_less_often()
    return Proxy(whole, report), report


def _collect_less_often() -> None:
    """Parsing one long history would otherwise set off ten collections, which take a third of the CPU."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def describe(proxy: "Proxy") -> None:
    settings = proxy.settings
    for name, upstream in settings.upstreams.items():
        err.print(printable(f"warmprefix: {proxy.url}/{name} goes to {upstream}"))
    if unread := [package for package in missing_packages() if package != "warmprefix-bedrock"]:
        err.print(f"warmprefix: without {', '.join(unread)}, requests to those APIs pass unseen.")
    if proxy.page_url is None:
        err.print("warmprefix: the page, the report and the metrics are off. Set WARMPREFIX_TOKEN to see them.")
    elif not settings.token or "?token=" in proxy.page_url:
        err.print(f"warmprefix: the live page is at {proxy.page_url}")
    else:
        err.print(f"warmprefix: the live page is at {proxy.page_url}?token=TOKEN, with that of WARMPREFIX_TOKEN.")


def allow_many_connections() -> None:
    """Each stream takes two files, and a shell may allow as few as 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(_MOST_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def run_behind_proxy(command: list[str], upstreams: list[str], watching: Watching) -> Ending:
    require_proxy()
    from warmprefix_proxy import Redirection, read_upstreams

    redirection = Redirection(os.environ, read_upstreams(upstreams), Path(".env"))
    proxy, report = open_proxy(watching, upstreams=redirection.upstreams)
    with proxy:
        describe(proxy)
        for remark in redirection.remarks:
            err.print(f"warmprefix: {remark}")
        try:
            # The limit is raised only after the start, so that the program keeps its own.
            ending = run_to_end(command, redirection.environment(proxy.url), on_start=allow_many_connections)
        except OSError as error:
            hint = " Begin a script with #!, or name what runs it." if error.errno == errno.ENOEXEC else ""
            err.print(printable(f"Error: Cannot run {command[0]}: {error.strerror}.{hint}"))
            return Ending(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)

    with suppress(OSError):  # The terminal has gone. The status is still the program's.
        err.print()
        if not report.empty:
            report.print(err)
        else:
            err.print(report.unseen_line() or _NO_REQUESTS)
    return ending
