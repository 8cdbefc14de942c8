"""The command line."""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from warmprefix import WarmprefixError
from warmprefix_cli.traces import SAMPLE, read_trace

from .contestants import PEERS, compete, environment
from .pricing import MODELS
from .report import markdown
from .scenario import LEAST_STEPS, SCENARIOS
from .stage import UnfairRun

FORMAT = 1


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bill", description="Print the emulated bills as Markdown tables.")
    parser.add_argument("traces", nargs="*", type=Path, default=[SAMPLE], metavar="TRACE")
    parser.add_argument("--provider", action="append", choices=MODELS, help="only this one; repeatable")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="only this one; repeatable")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep every run and its requests' token counts")
    parser.add_argument("--peers-from", type=Path, metavar="FILE", help="take the peers' runs from a saved file")
    return parser.parse_args()


def check(paths: list[Path]) -> None:
    if len({path.stem for path in paths}) < len(paths):
        sys.exit("Two traces have the same file name. Rename one, or give it once.")
    for path in paths:
        if len(read_trace(path).steps) < LEAST_STEPS:
            sys.exit(f"{path} is too short to hold the disturbances. Give a trace of {LEAST_STEPS} steps or more.")


def saved_peers(path: Path, ours: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def place(run: dict[str, Any]) -> tuple[str, str, str]:
        return run["provider"], run["scenario"], run["trace"]

    wanted = set(map(place, ours))
    try:
        saved = json.loads(path.read_bytes())
        runs = [run for run in saved["runs"] if run["contestant"] in PEERS and place(run) in wanted]
        if saved["format"] == FORMAT and set(map(place, runs)) == wanted:
            return runs
    except (ValueError, LookupError, TypeError):
        pass
    sys.exit(f"{path} does not hold the peers' runs of these traces and scenarios. Make it again with --save.")


def measure(given: argparse.Namespace) -> list[dict[str, Any]]:
    check(given.traces)
    peers = [] if given.peers_from else list(PEERS)
    if peers and not shutil.which("uv"):
        sys.exit("The peers' environments are made with uv, which is not on the PATH. Install it.")
    for peer in peers:
        environment(peer)
    providers = [name for name in MODELS if name in (given.provider or MODELS)]
    scenarios = [name for name in SCENARIOS if name in (given.scenario or SCENARIOS)]
    with ProcessPoolExecutor(len(peers) + 1) as pool:
        jobs = [pool.submit(compete, name, given.traces, providers, scenarios) for name in ("warmprefix", *peers)]
        runs = [run for job in jobs for run in job.result()]
    return runs + (saved_peers(given.peers_from, runs) if given.peers_from else [])


def main() -> None:
    given = parse()
    try:
        runs = measure(given)
        print(markdown(runs))
        if given.save:
            given.save.write_text(json.dumps({"format": FORMAT, "runs": runs}))
    except (WarmprefixError, UnfairRun, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
