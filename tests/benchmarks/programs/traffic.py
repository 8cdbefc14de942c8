"""Files of captured requests, in which what repeats is stored once."""

import gzip
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SHARED = Path(__file__).resolve().parents[4] / "shared/data/programs/traffic.json.gz"
LISTS_OF_PIECES = ("tools", "messages", "input")
SINGLE_PIECES = ("system", "response_format")


class BrokenRun(Exception):
    """The figures of this run would mean nothing."""


@dataclass(frozen=True)
class Request:
    time: float
    """Seconds from the sequence's start."""
    path: str
    headers: dict[str, str]
    body: Json
    reply: Json | None = None
    """Only where a server holds it: its `id`, `text` and `tool_calls`, each a name, JSON arguments and an id."""


@dataclass(frozen=True)
class Sequence:
    """All that one account sent, from an empty cache on."""

    name: str
    kind: str
    requests: list[Request]
    given: dict[str, int] = field(default_factory=dict)
    """The bills that came with the file: `plain`, `limit` and that of a release."""


def read_sequences(file: Path) -> list[Sequence]:
    try:
        traffic = json.loads(gzip.decompress(file.read_bytes()))
        given = read_given_bills(file)
        sequences = []
        for name, sequence in traffic["sequences"].items():
            requests = [read_request(row, traffic["pieces"]) for row in sequence["requests"]]
            sequences.append(Sequence(name, sequence["kind"], requests, given.get(name, {})))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BrokenRun(f"Cannot read {file} ({error}). Give a gzipped JSON file of sequences and pieces.") from error
    return sequences


def read_given_bills(file: Path) -> Json:
    """`limits.json` goes with `traffic.json.gz`, and `NAME.limits.json` with any other `NAME.json.gz`."""
    name = file.name.removesuffix("json.gz").removeprefix("traffic.")
    bills = file.with_name(f"{name}limits.json")
    if not bills.exists():
        return {}
    return json.loads(bills.read_text())


def read_request(row: Json, pieces: list[Any]) -> Request:
    body = dict(row["body"])
    for key in body:
        if key in LISTS_OF_PIECES:
            body[key] = [pieces[number] for number in body[key]]
        elif key in SINGLE_PIECES:
            body[key] = pieces[body[key]]
    return Request(row["time"], row["path"], row["headers"], body, row.get("reply"))
