"""Each real program reads some files behind `warmprefix run`, and the report must equal the emulator's counts."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from warmprefix_testing import Emulator, Turn
from warmprefix_testing._emulator.records import Exchange

from ..programs.stage import bill
from ..programs.texts import prose
from ..programs.traffic import BrokenRun
from .agents import Agent
from .contestants import OPTIMIZING, WARMPREFIX, WATCHING, Ours, upstream_options
from .counts import Counts, of_exchanges, of_report, require_equal
from .isolation import bare_environment, require_isolation
from .running import PATIENCE_SECONDS

FILES = 8
FILE_TOKENS = 750
RULES_TOKENS = 2000
ANSWER = "The notes hold nothing new."
KEYS = {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
HEADLINE = re.compile(r"^([\d,]+) requests? in .* Hit ratio: ([\d.]+)% of ([\d,]+) input tokens\.$", re.MULTILINE)


class Outcome(NamedTuple):
    counts: Counts
    bill: float
    stderr: str


class Model:
    """Asks for each file in turn, and then answers."""

    def __init__(self, agent: Agent, files: list[Path]) -> None:
        self._agent = agent
        self._unread = list(files)

    def respond(self, exchange: Exchange) -> Turn:
        # A request without tools is for a title or the like.
        if self._unread and exchange.body.get("tools"):
            return self._agent.read(self._unread.pop(0))
        return self._agent.answer(ANSWER)


def write_project(folder: Path) -> list[Path]:
    """Gives the files to read."""
    folder.mkdir()
    (folder / "RULES.md").write_text(prose("Rule", RULES_TOKENS))
    files = [folder / f"note-{number}.txt" for number in range(FILES)]
    for file in files:
        file.write_text(prose(file.stem, FILE_TOKENS))
    return files


def run(command: list[str | Path], folder: Path, variables: dict[str, str]) -> subprocess.CompletedProcess:
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(command, cwd=folder, env=variables, timeout=PATIENCE_SECONDS, **pipes)
    if done.returncode:
        raise BrokenRun(f"It ended with status {done.returncode}.\n{done.stdout}\n{done.stderr}")
    return done


def play(agent: Agent, ours: Ours) -> Outcome:
    require_isolation()
    with TemporaryDirectory() as folder:
        home = Path(folder)
        project, log = home / "project", home / "log.jsonl"
        files = write_project(project)
        emulator = Emulator(respond=Model(agent, files).respond)
        variables = bare_environment(home) | KEYS | agent.variables
        with emulator.serve() as url:
            options = [*upstream_options(url), *ours.flags, f"--log={log}"]
            done = run([WARMPREFIX, "run", *options, "--", *agent.command()], project, variables)
        require_finished(emulator, files, done.stdout)
        explained = run([WARMPREFIX, "explain", "--json", log], project, variables)

    counts = of_exchanges(emulator.exchanges)
    require_equal("explain --json", of_report(json.loads(explained.stdout)), counts)
    require_true_headline(done.stderr, counts)
    return Outcome(counts, bill(emulator), done.stderr)


def require_finished(emulator: Emulator, files: list[Path], stdout: str) -> None:
    for refusal in emulator.refusals:
        if refusal.api:  # Not a path that the emulator lacks.
            raise BrokenRun(f"A request was refused: {refusal.response}")
    for file in files:
        first_line = file.read_bytes().splitlines()[0]
        if not any(first_line in each.content for each in emulator.exchanges):
            raise BrokenRun(f"The model was never given {file.name}.")
    if ANSWER not in stdout:
        raise BrokenRun(f"It printed no answer:\n{stdout}")


def require_true_headline(stderr: str, true: Counts) -> None:
    """The text has the requests and the input tokens, and the tokens read as a rounded share."""
    if headline := HEADLINE.search(stderr):
        requests, percent, tokens = (float(figure.replace(",", "")) for figure in headline.groups())
        if (requests, tokens) == (true.requests, true.input) and abs(percent - 100 * true.read / true.input) < 0.051:
            return
    raise BrokenRun(f"The emulator has {true}, but the report says:\n{stderr}")


def table(agents: list[Agent], *, show_reports: bool) -> Iterator[str]:
    yield "| Program | Proxy | Requests | Input | Read | Written | Output | Emulated bill, in plain input tokens |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    reports = []
    for agent in agents:
        for ours in (WATCHING, OPTIMIZING):
            try:
                outcome = play(agent, ours)
            except BrokenRun as error:
                raise BrokenRun(f"{agent.name} behind {ours.name}: {error}") from None
            figures = " | ".join(f"{figure:7,.0f}" for figure in (*outcome.counts, outcome.bill))
            yield f"| {agent.name:24} | {ours.name:21} | {figures} |"
            reports.append(f"\n{agent.name} behind {ours.name}:\n\n{outcome.stderr}")
    yield ""
    yield "Each finished its loop. The report on stderr and `explain --json` of the log agreed with the emulator."
    if show_reports:
        yield from reports
