"""The command line."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from ..programs.apis import APIS
from ..programs.command import chosen
from ..programs.traffic import SHARED, BrokenRun, read_sequences
from . import bills, cpu, memory, streams, tool_loops
from .agents import AGENTS
from .contestants import OURS, PEERS, Contestant
from .isolation import isolate

MEASURES = ("cpu", "streams", "memory", "bill")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="proxy", description="Measure the proxy and its peers. It needs Linux.")
    tables = parser.add_argument_group("tables", "By default, the first four.")
    for name, meaning in (
        ("cpu", "the CPU added to a large request"),
        ("streams", "many streams at once"),
        ("memory", "our memory and totals as requests go by"),
        ("bill", "the emulated bills of captured traffic"),
        ("programs", "real programs behind `warmprefix run`"),
    ):
        tables.add_argument(f"--{name}", dest="tables", action="append_const", const=name, help=meaning)

    add = parser.add_argument
    add("--no-peers", action="store_true", help="leave out headroom and litellm")
    add("-k", "--only", action="append", metavar="TEXT", help="only the rows with this in their name; may be repeated")
    add("--api", choices=APIS, default="anthropic", help="of --cpu")
    add("--requests", type=int, default=cpu.REQUESTS, metavar="N", help="in each row of --cpu")
    add("--at-once", type=int, default=streams.STREAMS, metavar="N", help="the number of --streams")
    add("--kilobytes", type=int, default=streams.KILOBYTES, metavar="N", help="of each request of --streams")
    add("--totals", type=int, nargs="+", default=memory.TOTALS, metavar="N", help="the points of --memory")
    add("--traffic", type=Path, default=SHARED, metavar="FILE", help="for --bill")
    add("--reports", action="store_true", help="also print the reports of --programs")

    given = parser.parse_args(arguments)
    if given.only and len(given.tables or MEASURES) > 1:
        parser.error("--only needs one table, such as --cpu.")
    given.tables = given.tables or MEASURES
    return given


def rows(candidates: list, only: list[str] | None) -> list:
    names = chosen([each.name for each in candidates], only)
    return [each for each in candidates if each.name in names]


def peers_of(given: argparse.Namespace) -> list[Contestant]:
    if given.no_peers or not {"cpu", "streams", "bill"}.intersection(given.tables):
        return []
    return PEERS


def prepare(given: argparse.Namespace) -> None:
    """Installs others' programs while there is a network, and then leaves it."""
    installed = [peer.script() for peer in peers_of(given)]
    if "programs" in given.tables:
        installed += [agent.command() for agent in rows(AGENTS, given.only)]
    if installed:
        isolate()


def table(name: str, given: argparse.Namespace) -> Iterator[str]:
    peers = peers_of(given)
    if name == "cpu":
        return cpu.table(rows(OURS + peers, given.only), APIS[given.api], given.requests)
    if name == "streams":
        return streams.table(rows(OURS + peers, given.only), given.at_once, given.kilobytes)
    if name == "memory":
        return memory.table(rows(OURS, given.only), given.totals)
    if name == "programs":
        return tool_loops.table(rows(AGENTS, given.only), show_reports=given.reports)
    if given.traffic == SHARED and not SHARED.exists():
        return iter(["The bill is skipped, since the captured traffic is absent. Give a file with --traffic."])
    return bills.table(rows(read_sequences(given.traffic), given.only), peers)


def main(arguments: list[str] | None = None) -> None:
    given = parse(arguments)
    try:
        prepare(given)
        for name in given.tables:
            for line in table(name, given):
                print(line, flush=True)
            print()
    except BrokenRun as error:
        sys.exit(str(error))
