"""The store's benchmarks, at a small size."""

from benchmarks.workers import race, reopening


def test_racing_processes_lose_and_double_nothing_through_kills(url):
    result = race.measure(url, turns=120, turns_a_kill=50)
    assert result["Turns"] >= 120
    assert (result["Lost"], result["Doubled"]) == (0, 0)


def test_reopening_is_measured(store):
    assert all(each > 0 for each in reopening.measure(store, messages=4, rounds=1))
