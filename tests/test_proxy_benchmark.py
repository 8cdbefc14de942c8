"""The proxy's benchmark runs at a tiny size, and notices a proxy that is wrong."""

import asyncio
import gzip
import json
import socket
import sys

import httpx2
import pytest

from benchmarks.programs.apis import APIS
from benchmarks.programs.traffic import BrokenRun
from benchmarks.proxy import bills, cpu, isolation, memory, streams, tool_loops
from benchmarks.proxy.command import main
from benchmarks.proxy.contestants import OPTIMIZING, PEERS, PINNING, WATCHING
from benchmarks.proxy.counts import Counts, require_true_totals
from benchmarks.proxy.running import start
from warmprefix_testing import Emulator
from warmprefix_testing._emulator.wire import Body, serve

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads another process's figures from Linux")

BODY = {"model": "claude-opus-5-5", "max_tokens": 9, "system": "rule", "messages": [{"role": "user", "content": "Hi"}]}


def test_the_proxy_follows_the_emulators_clock_and_keeps_sequences_apart(tmp_path, capsys):
    # Only a proxy that sees these pauses takes the long lifetime.
    rows = [
        {"time": 900 * number, "path": "/v1/messages", "headers": {}, "body": BODY | {"system": 0, "messages": [1]}}
        for number in range(8)
    ]
    sequences = {name: {"kind": "mix", "requests": rows} for name in ("first", "again")}
    traffic = {"sequences": sequences, "pieces": ["rule" * 2000, *BODY["messages"]]}
    file = tmp_path / "own.json.gz"
    file.write_bytes(gzip.compress(json.dumps(traffic).encode()))

    main(["--bill", "--no-peers", "--traffic", str(file)])

    lines = capsys.readouterr().out.replace(",", "").splitlines()
    first, again = ([float(cell) for cell in line.split("|")[2:5]] for line in lines[4:6])
    plain, in_process, through_proxy = first
    assert through_proxy == in_process < plain == 8 * 2001
    assert again == first


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ({"stream": False, "cache_control": {"type": "ephemeral"}}, []),
        ({"system": "other"}, ["messages"]),
        ({"tools": [{"name": "added"}], "max_tokens": 1}, ["settings", "tools"]),
    ],
)
def test_what_a_proxy_changed_is_named(change, parts):
    assert bills.changes(BODY, BODY | change) == parts


def test_cpu_is_measured_in_the_proxys_process():
    cost = cpu.measure(PINNING, APIS["anthropic"], 500, requests=2, body_bytes=30_000)
    assert cost.first > 0
    assert cost.later > 0


def test_streams_finish_in_lockstep():
    outcome = streams.measure(OPTIMIZING, streams=5, events=3, kilobytes=1)
    assert (outcome.finished, len(outcome.delays_ms)) == (5, 5 * 2)
    assert outcome.peak_mebibytes > 0


def test_a_proxy_that_waits_for_the_whole_reply_finishes_no_stream():
    lockstep = streams.Lockstep(streams=2, events=2, kilobytes=1)
    asked = []

    with socket.create_server(("127.0.0.1", 0)) as listener:
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/messages"

        def hold_back(request):
            asked.append(request)
            try:
                content = httpx2.post(upstream, content=request.content, trust_env=False).content
            except httpx2.HTTPError:
                content = b""
            return httpx2.Response(200, stream=Body([content]))

        with serve(hold_back) as url:
            outcome = asyncio.run(lockstep.play(listener, url, "dummy", patience=1))
    assert asked
    assert outcome.finished == 0


def test_memory_is_measured_at_each_total():
    sizes = list(memory.growth(WATCHING, [4, 10]))
    assert len(sizes) == 2
    assert min(sizes) > 0


def test_wrong_totals_end_the_run():
    with (
        Emulator().serve() as upstream,
        start(WATCHING, upstream) as proxy,
        pytest.raises(BrokenRun, match="the upstream reported"),
    ):
        require_true_totals(proxy, Counts(requests=1))


def test_a_wrong_headline_ends_the_run():
    headline = "9 requests in 1 conversation, 0 breaks. Hit ratio: 80.0% of 1,000 input tokens."
    tool_loops.require_true_headline(headline, Counts(9, 1000, 800))
    with pytest.raises(BrokenRun):
        tool_loops.require_true_headline(headline, Counts(9, 1000, 798))


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.name)
def test_no_peer_starts_where_there_is_a_network(monkeypatch, peer):
    monkeypatch.setattr(isolation, "is_isolated", lambda: False)
    monkeypatch.setattr(peer, "script", lambda: pytest.fail("It was about to start."))
    with pytest.raises(BrokenRun, match="loopback alone"), start(peer, "http://127.0.0.1"):
        pass
