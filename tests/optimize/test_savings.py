"""What `optimize` says that it saved, against the same run without it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from optimize.agents import APIS, Agent
from support import RULES
from warmprefix.toolkit import reset_memory
from warmprefix_optimize import estimate, optimize
from warmprefix_testing import Emulator

OWN_MARKER = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEMS = {
    "fixed": lambda step: RULES,
    "clock first": lambda step: f"It is 12:0{step}.\n{RULES}",
    "clock last": lambda step: f"{RULES}\nIt is 12:0{step}.",
}


def cost(input_tokens, read, written):
    surcharge = sum(tokens * (1 if seconds == 3600 else 0.25) for seconds, tokens in written.items())
    return input_tokens - 0.9 * read + surcharge


def cost_of(usages):
    return sum(
        cost(
            each.input_tokens,
            each.cached_input_tokens,
            each.cache_creation_by_ttl or {0: each.cache_creation_input_tokens},
        )
        for each in usages
    )


def run(emulator, api, client, system, pause=0, **options):
    """Gives the bill."""
    reset_memory()
    emulator.drop_caches()
    agent = Agent(api, client)
    for step in range(8):
        emulator.advance(pause)
        agent.step(system(step), result="line\n" * 400, **options)
    return sum(cost(each.input_tokens, each.cached_tokens, each.written_by_ttl) for each in emulator.exchanges[-8:])


def check(emulator, api, system, *, pin_system=False, **options):
    told = []
    plain = run(emulator, api, emulator.client(api), system, **options)
    client = optimize(emulator.client(api), pin_system, on_estimate=told.append)
    optimized = run(emulator, api, client, system, **options)
    assert cost_of(each.optimized for each in told) == pytest.approx(optimized)
    # It claims too little where a server reads in large steps, as Gemini does, and never too much.
    assert 0.85 * plain < cost_of(each.usage for each in told) < 1.02 * plain
    return 1 - optimized / plain


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("pin_system", [False, True])
def test_the_bill_without_it_is_known(emulator, api, system, pin_system):
    saved = check(emulator, api, SYSTEMS[system], pin_system=pin_system)
    if pin_system and system == "clock first" and api != "openai":
        assert saved > 0.4


@pytest.mark.parametrize(
    ("marker", "pause", "saves"), [(OWN_MARKER, 0, False), (OWN_MARKER, 400, True), (HOUR, 400, False)]
)
def test_the_callers_own_markers_get_their_credit(emulator, marker, pause, saves):
    assert (check(emulator, "anthropic", SYSTEMS["fixed"], pause=pause, **marker) > 0.01) == saves


def test_a_marker_on_the_system_text_alone(emulator):
    assert check(emulator, "anthropic", lambda _: [{"type": "text", "text": RULES} | OWN_MARKER]) > 0.1


@pytest.mark.parametrize("is_warm", [False, True])
def test_waiting_for_a_twin_saves_only_where_the_cache_was_cold(is_warm):
    emulator, told = Emulator(latency=1), []  # Long enough for the leader to report first on a busy machine.
    system = [{"type": "text", "text": RULES} | OWN_MARKER]

    def fan_out(client):
        def ask(number):
            messages = [{"role": "user", "content": f"Question {number}"}]
            client.messages.create(model="claude-opus-5-5", max_tokens=9, system=system, messages=messages)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(ask, range(4)))

    if is_warm:
        fan_out(emulator.client("anthropic"))
    fan_out(optimize(emulator.client("anthropic"), on_estimate=told.append))
    assert sum(each.optimized.cached_input_tokens > 0 for each in told) == (4 if is_warm else 3)
    assert sum(each.usage.cached_input_tokens > 0 for each in told) == (4 if is_warm else 0)
    assert sum(each.usage.cache_creation_input_tokens > 1000 for each in told) == (0 if is_warm else 4)


@pytest.mark.parametrize("api", ["openai-chat", "gemini"])
def test_a_providers_miss_is_not_put_down_to_us(emulator, api):
    told = []
    agent = Agent(api, optimize(emulator.client(api), on_estimate=told.append))
    for _ in range(3):
        emulator.drop_caches()
        agent.step(RULES)
    assert [each.usage for each in told] == [each.optimized for each in told]
    assert len(told) == 3


def test_one_client_is_estimated_and_left_as_it_is(emulator):
    told = []
    plain = run(emulator, "anthropic", estimate(emulator.client("anthropic"), told.append), SYSTEMS["fixed"])
    optimized = run(emulator, "anthropic", optimize(emulator.client("anthropic")), SYSTEMS["fixed"])
    assert cost_of(each.usage for each in told) == pytest.approx(plain)
    assert cost_of(each.optimized for each in told) == pytest.approx(optimized, rel=0.05)
