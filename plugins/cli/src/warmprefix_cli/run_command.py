"""`warmprefix run`."""

import shutil
import tempfile
from contextlib import chdir, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from warmprefix import WarmprefixError
from warmprefix_prices import Prices

from .explain_command import print_explanation
from .options import (
    BodiesOption,
    LogOption,
    OptimizeOption,
    PinSystemOption,
    PricesOption,
    UpstreamOption,
    Watching,
    prepare_log,
    read_prices,
)
from .output.wording import ADD_BODIES
from .proxying import run_behind_proxy
from .running.child import Job, Kind
from .running.estimate_lines import estimate_lines
from .running.unseen import unseen_line
from .running.waiting import Ending, run_to_end
from .terminal import InputError, err, printable

_SCRATCH = "this-run"
_HAS_SEPARATOR = "warmprefix.has_separator"
_PYTHON_SUFFIXES = (".py", ".pyw", ".pyz")
_NO_REQUESTS = (
    "warmprefix saw no model request succeed. It sees the Anthropic, OpenAI and Gemini SDKs, boto3 and httpx, "
    "in the program and in its forks and multiprocessing workers. For any other, use: warmprefix run -- COMMAND"
)


class RunCommand(TyperCommand):
    """Whatever follows the program's name is the program's. The parser drops a `--` before it, so that is noted."""

    allow_interspersed_args = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        ours = given[: -1 - len(ctx.params["arguments"] or ())]
        ctx.meta[_HAS_SEPARATOR] = ours[-1:] == ["--"]
        return rest


def run(
    context: typer.Context,
    script: Annotated[
        str,
        typer.Argument(help="A Python file, an installed Python command, with -m a module, or after -- any command."),
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed on to it.", show_default=False)] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    upstreams: UpstreamOption = None,
    optimize: OptimizeOption = False,
    pin_system: PinSystemOption = False,
    log: LogOption = None,
    bodies: BodiesOption = False,
    prices: PricesOption = None,
) -> None:
    """Run a program unedited, and explain its cache misses on stderr when it exits. Its exit status is passed on.

    A Python program runs in this command's own environment. A command after -- may be in any language: its requests
    go through a proxy, which has a live page.
    """
    watching = Watching(optimize or pin_system, pin_system, log, bodies, read_prices(prices))
    if context.meta[_HAS_SEPARATOR] and not is_module and not _is_python_file(script):
        ending = run_behind_proxy([script, *(arguments or [])], upstreams or [], watching)
    elif upstreams:
        raise InputError("--upstream is for the proxy. Put a whole command after --, such as: -- python agent.py")
    else:
        ending = _run_python(script, "module" if is_module else _kind_of(script), arguments or [], watching)
    ending.pass_on()


def _is_python_file(script: str) -> bool:
    """Python also runs a file of any name, and a folder with a `__main__.py`."""
    path = Path(script)
    if path.suffix in _PYTHON_SUFFIXES:
        return True
    with suppress(OSError):  # A whole command in quotes may be too long for a file's name.
        return not shutil.which(script) and ((path.is_file() and not path.suffix) or (path / "__main__.py").is_file())
    return False


def _run_python(script: str, kind: Kind, arguments: list[str], watching: Watching) -> Ending:
    log = watching.log
    with tempfile.TemporaryDirectory(prefix="warmprefix-") as temporary:
        folder = Path(temporary, "running")
        folder.mkdir()
        scratch = folder / _SCRATCH
        path = log.expanduser().absolute() if log else scratch
        earlier_bytes = prepare_log(path)
        job = Job(script, kind, str(folder), str(path), watching.bodies, watching.optimize, watching.pin_system)
        ending = run_to_end(job.command(arguments))
        try:
            # Workers that outlive the program lose their way to the folder, so none writes while it is deleted.
            ended = folder.rename(Path(temporary, "ended"))
            with chdir(ended):  # So that the report does not name a folder that is about to go.
                requests = _lines_after(earlier_bytes, path, Path(_SCRATCH)) if log else Path(_SCRATCH)
                _report(requests, job._replace(folder=str(ended)), watching.prices)
        except (WarmprefixError, OSError) as error:
            err.print(f"There is no report: {printable(error)}")  # The status is still the program's.
    return ending


def _kind_of(script: str) -> Kind:
    path = Path(script)
    is_command = script in entry_points(group="console_scripts").names
    # A command often has the name of its package, which may be a folder here.
    if is_command and not path.is_file():
        return "command"
    if path.exists():
        return "file"
    if shutil.which(script):
        raise InputError(
            f"{script} is not a Python command of this environment. "
            f"To run it behind the proxy, use: warmprefix run -- {script}"
        )
    raise InputError(f"There is no file {script}. Give a Python file, an installed command, or -m and a module.")


def _lines_after(start: int, log: Path, scratch: Path) -> Path:
    """A file of this run's requests alone."""
    if not start:
        return log
    with log.open("rb") as source, scratch.open("wb") as copy:
        source.seek(start)
        shutil.copyfileobj(source, copy)
    return scratch


def _report(log: Path, job: Job, prices: Prices) -> None:
    unseen = unseen_line(job.folder)
    if not log.stat().st_size:
        err.print(" ".join(filter(None, [_NO_REQUESTS, unseen])))
        return
    err.print()
    causes = print_explanation(log, prices, optimized=job.optimize, pinned=job.pin_system)
    lines = estimate_lines(job.folder, prices)
    if not job.bodies and any(total.worst_loss.at for total in causes):
        lines.insert(0, ADD_BODIES)
    if unseen:
        lines.insert(0, unseen)
    if lines:
        err.print("\n" + "\n".join(lines))
