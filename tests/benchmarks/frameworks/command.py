"""The command line."""

import argparse
import subprocess
import sys

from . import measures
from .environments import FRAMEWORKS, BrokenRun


def main() -> None:
    by_framework = {"cache": measures.cache_use, "cpu": measures.cpu, "run": measures.run_command}
    others = {"llama": measures.llama}
    parser = argparse.ArgumentParser(prog="frameworks", description="Print one measure as a Markdown table.")
    parser.add_argument("measure", choices=[*by_framework, *others])
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="only this one; repeatable")
    given = parser.parse_args()
    if given.measure in by_framework:
        lines = by_framework[given.measure](given.framework or list(FRAMEWORKS))
    elif given.framework:
        parser.error(f"{given.measure} takes no --framework")
    else:
        lines = others[given.measure]()
    try:
        for line in lines:
            print(line, flush=True)
    except (BrokenRun, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
