"""The table of what a process remembers, and its keys."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

from interrupting import interrupted
from warmprefix.toolkit import Refusals, Table, digest, reset_memory


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("time.time", lambda: now[0])
    return now


def kept(table, keys):
    return [key for key in keys if key in table]


def test_what_was_used_longest_ago_goes_first():
    table = Table(3)
    for key in "abc":
        table.put(key, 0)
    table.get("a")
    table.put("d", 0)
    assert kept(table, "abcd") == ["a", "c", "d"]


def test_a_table_stays_within_its_limit_and_mostly_full():
    table = Table(64)
    for key in range(1000):
        table.put(key, True)
    assert 56 <= len(kept(table, range(1000))) <= 64


def test_sizes_count_and_a_value_that_cannot_fit_evicts_only_its_forerunner():
    table = Table(10, size_of=len)
    for key in "abc":
        table.put(key, "four")
    assert kept(table, "abc") == ["b", "c"]
    table.put("c", "x" * 11)
    assert kept(table, "abc") == ["b"]
    table.put("d", "x" * 10)
    assert kept(table, "abcd") == ["d"]


def test_replacing_a_value_takes_no_more_room():
    table = Table(2)
    table.put("other", 0)
    for value in range(100):
        table.put("same", value)
    assert (table.get("other"), table.pop("same"), table.pop("same")) == (0, 99, None)


def test_an_entry_expires_though_it_is_read_and_then_gives_up_its_place(clock):
    table = Table(2)
    table.put("lasting", 1)
    table.put("brief", 2, seconds=60)
    clock[0] += 59
    assert table.get("brief") == 2
    clock[0] += 1
    assert table.get("brief") is None
    table.put("new", 3)
    assert kept(table, ["lasting", "brief", "new"]) == ["lasting", "new"]


def test_each_refusal_lasts_a_day_and_holds_for_its_owner_only(clock):
    own, other = Refusals(lambda: digest("model")), Refusals(lambda: digest("other"))
    own.add("first")
    clock[0] += 23 * 3600
    own.add("second")
    assert (own.features(), other.features()) == ({"first", "second"}, set())
    clock[0] += 3600
    assert own.features() == {"second"}


def test_a_reset_empties_every_table():
    table = Table()
    table.put("key", 1)
    reset_memory()
    assert not table


def test_threads_may_share_a_table():
    def work(thread):
        for number in range(2000):
            key = (thread, number)
            table.put(key, key)
            assert table.get(key) in (key, None)
            table.pop((thread - 1, number))

    table = Table(32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    for key in range(33):
        table.put(key, key)
    assert not kept(table, [(thread, number) for thread in range(4) for number in range(2000)])


def test_a_table_works_after_ctrl_c_at_any_call_in_a_change():
    def is_call(frame, event):
        return event in ("call", "c_return")

    for nth in count():
        table = Table[str](2)
        table.put(0, "old")
        table.put(1, "old")
        if not interrupted(partial(table.put, 2, "interrupted"), nth + 1, is_call):
            break

        for key in range(3, 9):
            table.put(key, "new")
        assert kept(table, range(9)) == [7, 8]
    assert nth > 5


def test_a_digest_is_equal_in_every_process():
    parts = ("é\ud800", b"\xff", 1.5, None, ("a", (2,)))
    program = f"from warmprefix.toolkit import digest; print(digest(*{parts!a}))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=120)
    assert int(printed) == digest(*parts)


def test_digests_keep_their_parts_apart():
    keys = [("ab", "c"), ("a", "bc"), (("a", "bc"),), (b"ab", b"c"), (b"a", b"bc"), (1,), ("1",), (None,), ("",), ()]
    assert len({digest(*key) for key in keys}) == len(keys)
