"""Markers, cuts and lifetimes that follow the traffic, on each API that takes markers."""

import copy
import json

import anthropic
import pytest

from optimize.agents import THINK_AND_CALL, Agent, bill, system_of, text_of
from support import RULES, reads_all
from warmprefix import Config, ConfigError
from warmprefix.toolkit import reset_memory
from warmprefix_optimize import optimize
from warmprefix_testing import Emulator, Turn

MARKING = [
    ("anthropic", "claude-sonnet-4-6"),
    ("openai", "gpt-5.6-sol"),
    ("bedrock", "us.anthropic.claude-sonnet-4-6"),
    ("openai-chat", "gpt-5.6-sol"),
    ("openai-chat", "anthropic/claude-sonnet-4.6"),
]
each_marking_api = pytest.mark.parametrize(("api", "model"), MARKING)
each_claude = pytest.mark.parametrize(("api", "model"), [MARKING[0], MARKING[2], MARKING[4]])
MARKER = {"type": "ephemeral"}


def page(number):
    return "\n".join(f"Line {line} of page {number} of the audit." for line in range(150))


class Chat(Agent):
    """Plain text, without tools."""

    def __init__(self, emulator, api, model=None, **options):
        super().__init__(api, optimize(emulator.client(api), **options), model=model)
        emulator.respond = lambda _: "OK."
        self.said = []

    def ask(self, system, text, reminder="", *, keeps=True):
        self.history = [*self.said, self.message("user", text + reminder)]
        self.post(system, (), **({"store": False} if self.api == "openai" else {}))
        if keeps:
            self.said += [self.message("user", text), self.message("assistant", "OK.")]


def lifetimes(exchange):
    return sorted(exchange.written_by_ttl)


@each_marking_api
def test_a_history_is_cached_behind_a_passing_reminder(emulator, api, model):
    chat = Chat(emulator, api, model)
    for number in range(8):
        chat.ask("You audit ledgers.", page(number), "\n\nAnswer in the agreed format.")
    last, before = emulator.exchanges[-1], emulator.exchanges[-2]
    assert last.cached_tokens > before.input_tokens - 15
    assert last.written_tokens < last.input_tokens - last.cached_tokens  # The reminder is not written.


@each_marking_api
@pytest.mark.parametrize("last_line", ["The time is 09:{:02}.", "Order {} is yours."])
def test_the_start_of_a_system_prompt_is_cached_with_the_same_words(emulator, api, model, last_line):
    chat = Chat(emulator, api, model)
    prompts = [f"{RULES}\n{last_line.format(number)}" for number in range(6)]
    for number, prompt in enumerate(prompts):
        chat.ask(prompt, f"Question {number}", keeps=False)
    assert bill(emulator, 2) < 0.11
    assert list(map(system_of, emulator.exchanges)) == prompts


@each_marking_api
def test_a_new_document_is_written_up_to_its_question(emulator, api, model):
    chat = Chat(emulator, api, model)
    for number in range(3):
        for question in range(3):
            chat.ask("Answer.", f"{page(number)}\n\nQuestion {question} of {number}?", keeps=False)
    assert [exchange.cached_tokens > 1000 for exchange in emulator.exchanges[3:]] == [False, True, True] * 2


@each_marking_api
def test_a_growing_block_is_read_through_its_cuts(emulator, api, model):
    chat = Chat(emulator, api, model)
    for count in range(1, 30):
        steps = "\n".join(f"Step {n}: " + "clicked, " * 40 for n in range(count))
        chat.ask(RULES, f"{steps}\n\n{count} is on the screen.\n{page(count)}", keeps=False)
    last = emulator.exchanges[-1]
    assert last.input_tokens - last.cached_tokens < 1600
    assert last.written_tokens < 250
    assert not emulator.refusals


@pytest.mark.parametrize("blank", ["\n", "\n \n", "\n\u00a0\n", "\r\n\r\n"])
def test_no_cut_leaves_a_blank_block(emulator, blank):
    chat = Chat(emulator, "anthropic", "claude-sonnet-4-6")
    for number in range(8):
        chat.ask(RULES, page(0) + blank * (100 * number) + "é" * (number % 3), keeps=False)
    assert not emulator.refusals


@each_marking_api
def test_what_never_comes_back_stops_being_written_until_it_does(emulator, api, model):
    chat = Chat(emulator, api, model)
    for number in [*range(8), 7, 7]:
        chat.ask("Summarise.", f"{number}: {page(number)}", keeps=False)
    assert [exchange.written_tokens > 0 for exchange in emulator.exchanges] == [True] * 3 + [False] * 5 + [True, False]
    assert reads_all(emulator)


def test_prompts_that_are_new_from_their_first_line_are_soon_left_unwritten(emulator):
    chat = Chat(emulator, *MARKING[0])
    for letter in "abcdefgh":
        chat.ask(f"You are {letter}.\n{RULES}", "Hi", keeps=False)
    assert [exchange.written_tokens > 0 for exchange in emulator.exchanges] == [True] * 3 + [False] * 5


def test_a_retry_is_no_sign_that_a_prompt_comes_back(emulator):
    chat = Chat(emulator, "anthropic")
    for number in range(8):
        emulator.fail(429, "Slow down.")
        with pytest.raises(anthropic.RateLimitError):
            chat.ask("Summarise.", f"{number}: {page(number)}", keeps=False)
        chat.ask("Summarise.", f"{number}: {page(number)}", keeps=False)
    assert [exchange.written_tokens for exchange in emulator.exchanges[-8:]] == [0] * 8


def test_agents_that_start_together_are_written_on_trust_for_a_minute(emulator):
    client = optimize(emulator.client("anthropic"))
    for number in range(12):
        emulator.advance(6)
        Agent("anthropic", client, first=f"{number}: {page(number)}").post("Work.")
    assert [exchange.written_tokens > 0 for exchange in emulator.exchanges] == [True] * 10 + [False] * 2


@each_marking_api
def test_chats_that_take_turns_are_written_once_one_has_come_back(emulator, api, model):
    chats = [Chat(emulator, api, model) for _ in range(12)]
    for turn in range(3):
        for number, chat in enumerate(chats):
            chat.ask("Audit.", f"{number}: {page(turn)}")
    assert all(exchange.written_tokens for exchange in emulator.exchanges[12:])
    assert all(exchange.cached_tokens for exchange in emulator.exchanges[24:])


def test_a_history_stays_cached_when_each_step_goes_to_another_process(emulator):
    """One process meets only second steps, and learns from the provider's usage that ends come back."""
    ours, others = optimize(emulator.client("anthropic")), emulator.client("anthropic")
    for number in range(12):
        agent = Agent("anthropic", others, first=f"{number}: {page(number)}")
        agent.step("Work.", ["grep"], result=page(-number), cache_control=MARKER)
        agent.client = ours
        agent.step("Work.", ["grep"])
    assert reads_all(emulator)
    assert emulator.exchanges[-1].written_tokens > 1000


# Lifetimes.


@each_claude
def test_a_slow_chat_gets_the_hour_after_its_first_pause(emulator, api, model):
    chat = Chat(emulator, api, model)
    for number in range(8):
        chat.ask(RULES, f"Is order {number} on its way?")
        emulator.advance(480)
    assert ["1h" in text_of(exchange) for exchange in emulator.exchanges] == [False] + [True] * 7
    assert all(reads_all(emulator, index, index - 1) for index in range(2, 8))


def test_one_pause_in_a_quick_run_does_not_buy_the_hour_but_a_second_does(emulator):
    chat = Chat(emulator, "anthropic")
    for number, wait in enumerate([10] * 8 + [400, 10, 400, 10]):
        chat.ask(RULES, page(number))
        emulator.advance(wait)
    assert list(map(lifetimes, emulator.exchanges)) == [[300]] * 11 + [[3600]]


@each_marking_api
def test_nothing_is_written_for_waits_beyond_the_longest_lifetime(emulator, api, model):
    chat = Chat(emulator, api, model)
    for number in range(8):
        chat.ask(RULES, f"Question {number}")
        emulator.advance(5400)
    assert [exchange.written_tokens for exchange in emulator.exchanges[2:]] == [0] * 6
    assert not any("12h" in text_of(exchange) or "24h" in text_of(exchange) for exchange in emulator.exchanges)


def test_a_job_gets_the_hour_for_its_system_prompt_alone(emulator):
    chat = Chat(emulator, "anthropic")
    for number in range(6):
        chat.ask(RULES, f"{number}: {page(number)}", keeps=False)
        emulator.advance(900)
    assert list(map(lifetimes, emulator.exchanges)) == [[300], [3600], [], [], [], []]
    assert emulator.exchanges[-1].cached_tokens > 5000


@pytest.mark.parametrize("where", ["block", "top level"])
@pytest.mark.parametrize(("marker", "expected"), [(MARKER, 3600), (MARKER | {"ttl": "5m"}, 300)])
def test_a_callers_marker_is_lengthened_only_if_it_states_no_lifetime(emulator, where, marker, expected):
    agent = Agent("anthropic", optimize(emulator.client("anthropic")))
    for _ in range(3):
        if where == "block":
            agent.step([{"type": "text", "text": RULES, "cache_control": marker}])
        else:
            agent.step(RULES, cache_control=marker)
        emulator.advance(480)
    sent = emulator.exchanges[-1].body
    own = sent["system"][-1] if where == "block" else sent
    assert own["cache_control"]["ttl"] == {300: "5m", 3600: "1h"}[expected]
    assert not emulator.refusals


def test_a_callers_cache_point_is_lengthened_in_its_place(emulator):
    agent = Agent("bedrock", optimize(emulator.client("bedrock")))
    for _ in range(3):
        agent.step([{"text": RULES}, {"cachePoint": {"type": "default"}}])
        emulator.advance(480)
    assert emulator.exchanges[-1].body["system"][1:] == [{"cachePoint": {"type": "default", "ttl": "1h"}}]
    assert reads_all(emulator)


@pytest.mark.parametrize(
    ("api", "model", "config", "expected"),
    [
        ("anthropic", None, Config(cache_ttl_override=3600), 3600),
        ("anthropic", None, Config(prompt_cache={"anthropic_ttl": "5m"}), 300),
        ("bedrock", None, Config(cache_ttl_override=3600), 3600),
        ("openai", None, Config(prompt_cache={"openai_retention": "12h"}), 43200),
        ("openai-chat", "gpt-5.6-sol", Config(prompt_cache={"openai_retention": "12h"}), 43200),
    ],
)
def test_a_configured_lifetime_is_the_only_one(emulator, api, model, config, expected):
    chat = Chat(emulator, api, model, config=config)
    for number in range(3):
        chat.ask(RULES, page(number))
        emulator.advance(480)
    assert {seconds for exchange in emulator.exchanges for seconds in lifetimes(exchange)} == {expected}


def test_a_marker_inside_a_result_keeps_its_five_minutes_and_an_argument_is_no_marker(emulator):
    emulator.respond = lambda _: Turn(tool_calls=[("grep", {"rules": [{"cache_control": "no-store"}]})])
    agent = Agent("anthropic", optimize(emulator.client("anthropic"), config=Config(cache_ttl_override=3600)))
    for _ in range(3):
        agent.step(RULES, result=[{"type": "text", "text": "Found.", "cache_control": MARKER}])
        agent.say("Go on.")
    assert not emulator.refusals
    assert lifetimes(emulator.exchanges[0]) == [3600]


def test_the_configuration_names_models_and_turns_caching_off(emulator, tmp_path):
    (tmp_path / "off.toml").write_text("prompt_cache.enabled = false")
    alias = Config(models={"support-prod": {"like": "gpt-5.6-sol"}})
    Chat(emulator, "openai-chat", "support-prod", config=alias).ask(RULES, "Hi")
    Chat(emulator, "anthropic", config=tmp_path / "off.toml").ask(RULES, "Hi")
    assert "prompt_cache_breakpoint" in text_of(emulator.exchanges[0])
    assert "cache_control" not in text_of(emulator.exchanges[1])
    with pytest.raises(ConfigError, match="path, not a dict"):
        optimize(emulator.client("anthropic"), config={})


@pytest.mark.parametrize("mode", ["implicit", "explicit"])
def test_the_callers_mode_stays(emulator, mode):
    client = optimize(emulator.client("openai"))
    for number in range(6):
        Agent("openai", client, first=page(number)).post(RULES, (), prompt_cache_options={"mode": mode}, store=False)
    assert emulator.exchanges[-1].body["prompt_cache_options"] == {"mode": mode}


# Thinking that is bound to its prefix.


@pytest.mark.parametrize(
    ("api", "model"),
    [
        ("anthropic", "claude-opus-5-5"),
        ("bedrock", "us.anthropic.claude-opus-5-5"),
        ("openai-chat", "anthropic/claude-opus-5.5"),
    ],
)
def test_agents_that_think_get_no_cut_that_another_process_would_lack(emulator, api, model):
    emulator.respond = lambda _: THINK_AND_CALL
    client = optimize(emulator.client(api))
    agents = [Agent(api, client, model=model) for _ in range(6)]
    for _ in range(2):
        for number, agent in enumerate(agents):
            agent.step(f"{RULES}\nIt is 09:0{number}.")
            assert json.dumps(f"{RULES}\nIt is")[:-1] in text_of(emulator.exchanges[-1])
        reset_memory()
    assert not emulator.refusals


@pytest.mark.parametrize("stream", [False, True])
def test_single_requests_that_think_are_cut_once_no_chat_has_shown_up(emulator, stream):
    emulator.respond = lambda _: Turn("OK.", thinking="Hm.")
    client = optimize(emulator.client("anthropic"))
    for number in range(6):
        Agent("anthropic", client, stream=stream).step(f"{RULES}\nIt is 09:0{number}.", ())
        emulator.advance(50)
    assert [len(exchange.body["system"]) for exchange in emulator.exchanges] == [1, 1, 1, 2, 2, 2]


def test_thinking_that_begins_behind_a_cut_keeps_it_after_the_cache_has_gone(emulator):
    client = optimize(emulator.client("anthropic"))
    for number in range(4):
        Agent("anthropic", client).step(f"{RULES}\nIt is 09:0{number}.")
    emulator.respond = lambda _: THINK_AND_CALL
    agent = Agent("anthropic", client)
    for _ in range(3):
        agent.step(f"{RULES}\nIt is 09:30.")
        emulator.advance(5000)
    assert [len(exchange.body["system"]) for exchange in emulator.exchanges[-3:]] == [2] * 3
    assert not emulator.refusals


def test_a_compatible_server_gets_no_cuts():
    emulator = Emulator(strict=False)
    chat = Chat(emulator, "anthropic", "glm-5")
    for number in range(4):
        chat.ask(f"{RULES}\nIt is 09:0{number}.", "Hi", keeps=False)
    assert all(len(exchange.body["system"]) in (1, len(system_of(exchange))) for exchange in emulator.exchanges)


def test_the_callers_objects_are_never_changed(emulator):
    chat = Chat(emulator, "anthropic")
    system = [{"type": "text", "text": f"{RULES}\nIt is 09:00.", "cache_control": MARKER}]
    given = copy.deepcopy(system)
    for number in range(3):
        chat.ask(system, page(number), "\nBe brief.")
        emulator.advance(480)
    assert system == given
