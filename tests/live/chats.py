"""Requests for the live report, and the records that the proxy would give it."""

import json

import httpx2

from explain.traffic import MARK, RULES, lines, request
from warmprefix_cli.live import LiveReport
from warmprefix_prices import Prices
from warmprefix_record import read_record, watch


def step(name, number, system=RULES, api="anthropic", marked=True, **fields):
    """The request with which a conversation takes its step of that number, from 0."""
    mark = [MARK] if marked else []
    turns = [f"I am {name}."]
    for earlier in range(number):
        turns += [f"Answer {earlier} for {name}.", lines(f"{name} {earlier}", 12)]
    return request(api, [system, *mark], *turns[:-1], [turns[-1], *mark], **fields)


def chat(name, steps, **options):
    return [step(name, number, **options) for number in range(steps)]


def record(emulator, log, requests, bodies=False):
    """A number among the requests is a pause. Gives all records of the log."""
    client = httpx2.Client(transport=emulator.transport, base_url="http://127.0.0.1", headers={"x-api-key": "dummy"})
    watch(client, log, bodies=bodies)
    for each in requests:
        if isinstance(each, int):
            emulator.advance(each)
            continue
        emulator.advance(1)
        assert client.post(each[0], json=each[1]).is_success
    return [read_record(json.loads(line)) for line in log.read_text(encoding="utf-8").splitlines()]


def fed(records, optimized=False, pinned=False):
    report = LiveReport(Prices(), optimized=optimized, pinned=pinned)
    for each in records:
        report.add(each)
    return report
