"""The command line."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from . import bills, cpu, estimates, memory, pinning
from .apis import APIS
from .shapes import SHAPES
from .traffic import SHARED, BrokenRun, read_sequences


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="programs", description="Print the emulated input bills of captured traffic.")
    parser.add_argument("file", type=Path, nargs="?", default=SHARED, metavar="FILE", help="captured traffic")
    parser.add_argument(
        "-k", "--only", action="append", metavar="TEXT", help="only the rows with this in their name; may be repeated"
    )
    other = parser.add_argument_group("other tables").add_mutually_exclusive_group()
    other.add_argument("--limits", action="store_true", help="the computed limits, beside the given ones")
    other.add_argument("--estimates", action="store_true", help="the estimated savings, beside the real ones")
    other.add_argument(
        "--pinning", nargs="?", const="anthropic", choices=APIS, help="changing system prompts under pin_system"
    )
    other.add_argument("--cpu", action="store_true", help="the CPU added to a large request")
    other.add_argument("--memory", nargs="*", type=int, metavar="N", help="the memory kept after N conversations")
    return parser.parse_args(arguments)


def chosen(names: list[str], only: list[str] | None) -> list[str]:
    found = [name for name in names if any(text.lower() in name.lower() for text in only or [""])]
    if not found:
        raise BrokenRun(f"No name has that text. Choose from: {', '.join(names)}.")
    return found


def report(given: argparse.Namespace) -> Iterator[str]:
    if given.pinning:
        return pinning.table(chosen(list(SHAPES), given.only), APIS[given.pinning])
    if given.cpu:
        return cpu.table(chosen(list(APIS), given.only))
    if given.memory is not None:
        return memory.table(given.memory or memory.TOTALS)
    by_name = {sequence.name: sequence for sequence in read_sequences(given.file)}
    sequences = [by_name[name] for name in chosen(list(by_name), given.only)]
    if given.estimates:
        return estimates.table(sequences)
    if given.limits:
        return bills.limits_table(sequences)
    return bills.table(sequences)


def main(arguments: list[str] | None = None) -> None:
    try:
        for line in report(parse(arguments)):
            print(line, flush=True)
    except BrokenRun as error:
        sys.exit(str(error))
