"""The `warmprefix` command."""

import typer

from .explain_command import explain
from .inspect_commands import layers, plugins
from .replay_command import replay
from .run_command import RunCommand, run
from .serve_command import serve
from .terminal import reporting_errors

app = typer.Typer(
    help="Keep prompt prefixes cached, and see why they are not.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(cls=RunCommand)(reporting_errors(run))
for command in (serve, explain, replay, layers, plugins):
    app.command()(reporting_errors(command))
