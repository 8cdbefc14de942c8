"""The command line, and its tables."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from warmprefix import WarmprefixError
from warmprefix_cli.traces import SAMPLE, read_trace

from ..bill.pricing import MODELS
from ..bill.report import table
from ..bill.stage import UnfairRun
from . import measures
from .script import VARIANTS, Script, make_script
from .stage import Setup, compete

Run = dict[str, Any]
METHODS = {
    "warmprefix": ["autopilot", "recall"],
    "pydantic-ai": ["summarise", "clear and summarise"],
    "langchain": ["summarise", "summarise from the cache", "clear and summarise from the cache"],
}
LIMITS = [100_000, 50_000, 30_000, 20_000]


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise ValueError(text)
    return number


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="long_run", description="Print the emulated bills as Markdown tables.")
    parser.add_argument("traces", nargs="*", type=Path, default=[SAMPLE], metavar="TRACE")
    parser.add_argument("--provider", action="append", choices=MODELS, help="only this one; repeatable")
    parser.add_argument("--steps", type=positive, default=300, help="default: %(default)s")
    parser.add_argument("--window", type=positive, default=128_000, help="in tokens; default: %(default)s")
    parser.add_argument("--limit", type=positive, action="append", help=f"repeatable; default: {LIMITS}")
    parser.add_argument("--summary-tokens", type=positive, default=2000, help="default: %(default)s")
    parser.add_argument("--variant", choices=VARIANTS, default="plain", help="add fetches or 1 MB results")
    parser.add_argument("--measures", action="store_true", help="facts recalled, effort, deferred tools and memory")
    parser.add_argument("--no-peers", action="store_true", help="run only warmprefix; the peers run on Claude only")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep every run as JSON")
    return parser.parse_args(arguments)


def measure(script: Script, given: argparse.Namespace) -> list[Run]:
    limits = given.limit or LIMITS
    runs = []
    for provider in dict.fromkeys(given.provider or MODELS):
        runs += compete("warmprefix", script, given.window, [Setup(provider, "endless"), Setup(provider, "autopilot")])
        has_peers = provider == "anthropic" and not given.no_peers
        for contestant in METHODS if has_peers else ["warmprefix"]:
            setups = [Setup(provider, *choice) for choice in product(METHODS[contestant], limits)]
            runs += compete(contestant, script, given.window, setups)
    return runs


def rows(runs: list[Run]) -> Iterator[list[Any]]:
    endless = next(sum(run["bill"].values()) for run in runs if run["method"] == "endless")
    for run in runs:
        dollars = sum(run["bill"].values())
        yield [
            f"{run['contestant']}, {run['method']}",
            f"{run['limit']:,}" if run["limit"] else "none",
            dollars,
            f"{dollars / endless:.0%}",
            f"{run['bill']['output'] / dollars:.0%}",
            str(run["summaries"]),
            str(run["refused"]),
            f"{mean(run['prompts']):,.0f}",
            f"{max(run['prompts']):,}",
        ]


def markdown(runs: list[Run]) -> str:
    head = ["Run", "Limit", "Emulated bill, $", "Of endless", "Replies' share", "Summaries", "Overflows"]
    head += ["Mean prompt", "Largest prompt"]
    sections = []
    for provider in dict.fromkeys(run["provider"] for run in runs):
        own = [run for run in runs if run["provider"] == provider]
        sections += [f"### {MODELS[provider]}", table(head, rows(own))]
    return "\n\n".join(sections)


def main(arguments: list[str] | None = None) -> None:
    given = parse(arguments)
    try:
        script = make_script([read_trace(path) for path in given.traces], given.steps, given.summary_tokens)
        if given.measures:
            print(table(["Measure", "Result"], measures.rows(script)))
            return
        runs = measure(VARIANTS[given.variant](script), given)
        print(markdown(runs))
        if given.save:
            given.save.write_text(json.dumps({"format": 1, "runs": runs}))
    except (WarmprefixError, UnfairRun, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
