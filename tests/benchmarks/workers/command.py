"""The command line. A measure is a module whose docstring says what it shows, and whose `table` gives its lines."""

import argparse
import sys

import pytest

from . import outages, race, reopening, router, twins

MEASURES = {"race": race, "reopening": reopening, "twins": twins, "outages": outages, "router": router}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="workers", description="Measure many workers, on real servers on loopback.")
    tables = parser.add_argument_group("tables", "By default, all.")
    for name, measure in MEASURES.items():
        tables.add_argument(f"--{name}", dest="tables", action="append_const", const=name, help=measure.__doc__)

    try:
        for name in parser.parse_args(arguments).tables or MEASURES:
            for line in MEASURES[name].table():
                print(line, flush=True)
            print()
    except pytest.skip.Exception as missing_server:
        sys.exit(missing_server.msg)
