"""The command line."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from . import bills
from .traffic import SHARED, BrokenRun, read_sequences


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="programs", description="Print emulated input bills, in plain input tokens.")
    parser.add_argument("file", type=Path, nargs="?", default=SHARED, metavar="FILE", help="captured traffic")
    parser.add_argument(
        "-k", "--only", action="append", metavar="TEXT", help="only the rows with this in their name; may be repeated"
    )
    parser.add_argument("--limits", action="store_true", help="compare the computed limits with the given ones")
    return parser.parse_args(arguments)


def chosen(names: list[str], only: list[str] | None) -> list[str]:
    found = [name for name in names if any(text.lower() in name.lower() for text in only or [""])]
    if not found:
        raise BrokenRun(f"No name has that text. Choose from: {', '.join(names)}.")
    return found


def report(given: argparse.Namespace) -> Iterator[str]:
    by_name = {sequence.name: sequence for sequence in read_sequences(given.file)}
    sequences = [by_name[name] for name in chosen(list(by_name), given.only)]
    if given.limits:
        return bills.limits_table(sequences)
    return bills.table(sequences)


def main(arguments: list[str] | None = None) -> None:
    try:
        for line in report(parse(arguments)):
            print(line, flush=True)
    except BrokenRun as error:
        sys.exit(str(error))
