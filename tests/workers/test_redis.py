"""Twins in real processes meet in a real Redis."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from benchmarks.proxy import running
from benchmarks.proxy.contestants import WARMPREFIX, Ours, upstream_options
from benchmarks.workers.asking import Job, ask_at_once, new_rules, writes
from benchmarks.workers.fleet import fleet, on_each
from drives import asend, astream, send, stream
from optimize.agents import MODELS
from proxy.servers import question, until
from servers import PASSWORD, PATIENCE
from support import ROOT
from warmprefix_redis import share
from warmprefix_testing import Emulator
from workers.calls import converse, post_optimized
from workers.sharing import calls, claimed, gated, held, is_warm


@pytest.fixture(scope="module")
def processes():
    with fleet(3) as workers:
        yield workers


@pytest.fixture
def workers(processes, redis):
    on_each(processes, share, redis.url)
    yield processes
    on_each(processes, share, None)


@pytest.fixture
def emulator():
    with gated() as emulator:
        yield emulator


def until_asked_again(redis, times=8):
    """So often that a follower must be among those who ask: a leader renews only once a second."""
    before = calls(redis, "eval")
    until(lambda: calls(redis, "eval") >= before + times)


def lead_and_follow(redis, emulator, workers, *call):
    """The first worker's request is in flight, and the others wait for it."""
    workers[0].begin(*call)
    until(lambda: emulator.exchanges)
    for worker in workers[1:]:
        worker.begin(*call)
    until_asked_again(redis)
    assert len(emulator.exchanges) == 1


def finish(emulator, workers):
    emulator.gate.set()
    for worker in workers:
        worker.result()


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("way", ["Conversation", "optimize"])
def test_cold_twins_write_once(workers, way, asynchronous):
    emulator = Emulator(latency=0.5)
    with emulator.serve() as url:
        on_each(workers, ask_at_once, Job(url, new_rules(), way, asynchronous), 4)
    assert (len(emulator.exchanges), writes(emulator)) == (12, 1)


@pytest.mark.parametrize("drive", [send, asend, stream, astream])
def test_every_way_to_send_waits(redis, emulator, workers, drive):
    lead_and_follow(redis, emulator, workers, converse, "anthropic", emulator.url, new_rules(), drive)
    finish(emulator, workers)
    assert writes(emulator) == 1


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize("request_", [converse, post_optimized])
def test_keys_are_equal_in_every_process(redis, emulator, workers, api, request_):
    lead_and_follow(redis, emulator, workers[:2], request_, api, emulator.url, new_rules())
    finish(emulator, workers[:2])
    assert writes(emulator) == 1


def test_followers_go_together_once_another_process_has_written(redis, emulator, workers):
    job = Job(emulator.url, new_rules())
    together = threading.Barrier(4)

    def answer(exchange):
        if exchange is emulator.exchanges[0]:
            emulator.gate.wait(PATIENCE)
        else:
            together.wait(8)  # Less than a twin's patience.
        return "OK."

    emulator.respond = answer
    workers[0].begin(ask_at_once, job, 1)
    until(lambda: emulator.exchanges)
    workers[1].begin(ask_at_once, job, 4)
    until_asked_again(redis)
    finish(emulator, workers[:2])
    assert not together.broken


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_leader_is_replaced_by_one_follower(redis, emulator, workers, number):
    with fleet(1) as [leader]:
        on_each([leader], share, redis.url)
        lead_and_follow(redis, emulator, [leader, *workers], converse, "anthropic", emulator.url, new_rules())
        assert max(left for _, left in held(redis).values()) < 5000
        os.kill(leader.process.pid, number)
        until(lambda: len(emulator.exchanges) > 1)
        until_asked_again(redis)
        assert len(emulator.exchanges) == 2
        finish(emulator, workers)
    assert writes(emulator) == 2


def test_a_slow_leader_keeps_its_claim(redis, emulator, workers):
    lead_and_follow(redis, emulator, workers, converse, "anthropic", emulator.url, new_rules())
    time.sleep(max(left for _, left in held(redis).values()) / 1000 + 0.5)
    assert len(emulator.exchanges) == 1
    finish(emulator, workers)


def test_redis_holds_only_digests_and_counts_that_expire(redis, emulator, workers):
    workers[0].begin(converse, "anthropic", emulator.url, new_rules())
    until(lambda: emulator.exchanges)
    while_writing = held(redis)
    finish(emulator, workers[:1])
    until(lambda: is_warm(redis))
    assert while_writing
    for key, (value, left) in [*while_writing.items(), *held(redis).items()]:
        assert re.fullmatch(r"warmprefix:[0-9a-f]{32}", key)
        assert value.isdigit()
        assert 0 < left <= 300_000


@pytest.mark.parametrize("start", ["multiprocessing", "os.fork"])
def test_forks_share_and_say_what_they_wrote_before_they_exit(redis, start):
    program = f"""
import multiprocessing, os, sys
from benchmarks.workers.asking import Job, ask_at_once, new_rules
from warmprefix_redis import share

redis_url, url = sys.argv[1:]
share(redis_url)
ask_at_once(Job(url, new_rules()), 1)  # The parent now has a connection and threads.
job = Job(url, new_rules())
if {start == "multiprocessing"}:
    children = [multiprocessing.get_context("fork").Process(target=ask_at_once, args=(job, 1)) for _ in range(3)]
    [child.start() for child in children]
    [child.join() for child in children]
else:
    for _ in range(3):
        if os.fork() == 0:
            ask_at_once(job, 1)
            sys.exit()
    [os.wait() for _ in range(3)]
ask_at_once(Job(url, new_rules()), 1)
"""
    emulator = Emulator(latency=0.5)
    with emulator.serve() as url:
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, redis.url, url]
        done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    assert (len(emulator.exchanges), writes(emulator)) == (5, 3)
    assert is_warm(redis)


def test_proxies_wait_for_each_other(redis, emulator):
    def post(proxy, text):
        url = f"{proxy.url}/anthropic/v1/messages"
        headers = {"x-api-key": "dummy"}
        return httpx2.post(url, json=question(text), headers=headers, timeout=PATIENCE, trust_env=False).status_code

    contestant = Ours("--optimize", "--redis", redis.url)
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        first, second = (stack.enter_context(running.start(contestant, emulator.url)) for _ in range(2))
        posts = [pool.submit(post, first, "One")]
        until(lambda: claimed(redis))
        posts.append(pool.submit(post, second, "Two"))
        until_asked_again(redis)
        emulator.gate.set()
        assert [each.result() for each in posts] == [200, 200]
    assert writes(emulator) == 1


def test_the_command_refuses_a_bad_url():
    routes = upstream_options("http://127.0.0.1:9")
    command = [WARMPREFIX, "serve", "--port=0", *routes, "--redis", f"http://:{PASSWORD}@127.0.0.1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, "Redis URL" in done.stderr, PASSWORD in done.stderr) == (2, True, False)
