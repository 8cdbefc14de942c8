import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import genai_prices
import pytest

from explain.loops import POLICY, explain
from support import MODELS
from warmprefix import Config, ConfigError, Conversation, Layer, Usage
from warmprefix.toolkit import CacheStorage, ModelRequest, TokenUsage
from warmprefix_prices import Meter, Prices, Rates, cost
from warmprefix_record import Recorder

RATES = Rates(input=4, output=20, read=0.4, write=5, write_long=8, storage=2)
OWN = Prices({"mine": RATES})
USAGE = Usage(input_tokens=1000, output_tokens=100, cached_input_tokens=500, cache_creation_input_tokens=200)
PRICE = (300 * 4 + 500 * 0.4 + 200 * 5 + 100 * 20) / 1e6
LAYERS = [Layer(id="policy", render=POLICY * 3)]


def billed(meter, usage=USAGE, model="openai:mine", verdict="hit", kind="send", lifetime=300):
    prefix = {"stable_prefix_key": "k", "layers": (), "shared_segments": 0, "new_segments": ()}
    meter.on_event(ModelRequest(model=model, kind=kind, lifetime_seconds=lifetime, **prefix))
    meter.on_event(TokenUsage(model=model, usage=usage, verdict=verdict))


@pytest.mark.parametrize(
    "model",
    [
        "anthropic:claude-opus-5-5",
        "anthropic:claude-sonnet-4-5",
        "openai:gpt-5.6-sol",
        "openai-chat:gpt-4o",
        "gemini:gemini-3.8-flash",
    ],
)
@pytest.mark.parametrize("size", [10_000, 200_000, 200_001, 900_000])
def test_list_prices_agree_with_genai_prices(model, size):
    long = 1000 if "claude" in model else 0
    theirs = genai_prices.Usage(
        input_tokens=size,
        cache_read_tokens=5000,
        cache_write_tokens=2000 + long,
        cache_write_1h_tokens=long,
        output_tokens=70,
    )
    ours = Usage(
        input_tokens=size,
        cached_input_tokens=5000,
        cache_creation_input_tokens=2000 + long,
        cache_creation_by_ttl={3600: long},
        output_tokens=70,
    )
    expected = float(genai_prices.calc_price(theirs, model.partition(":")[2]).total_price)
    assert cost(ours, model) == pytest.approx(expected)


def test_openais_long_writes_cost_twice_the_short_ones():
    rates = Prices().rates("gpt-5.6-sol")
    assert (rates.write, rates.write_long) == (1.25 * rates.input, 2.5 * rates.input)


@pytest.mark.parametrize(
    ("model", "in_december", "in_january"),
    [("3.8-flash", 0.5, 1), ("3.1-pro-preview", 4.5, 4.5), ("2.5-pro", 4.5, 4.5), ("2.5-flash", 1, 1)],
)
@pytest.mark.parametrize("size", [10, 300_000])
def test_storage_has_the_price_of_its_date_at_any_size(model, in_december, in_january, size):
    days = [datetime(2026, 12, 15, tzinfo=UTC), datetime(2027, 1, 15, tzinfo=UTC)]
    found = [Prices().rates(f"gemini-{model}", day.timestamp(), size).storage for day in days]
    assert found == [in_december, in_january]


@pytest.mark.parametrize("key", ["mine", "gemini:mine", "models/mine"])
@pytest.mark.parametrize("model", ["mine", "openai-chat:mine", "gemini:models/mine", "third-party:mine"])
def test_a_model_is_named_with_or_without_its_provider(key, model):
    assert cost(USAGE, model, prices=Prices({key: RATES})) == pytest.approx(PRICE)


def test_a_name_may_hold_a_colon():
    assert cost(USAGE, "openai-chat:llama3:8b", prices=Prices({"llama3:8b": RATES})) == pytest.approx(PRICE)
    assert cost(USAGE, "anthropic:us.anthropic.claude-sonnet-4-5-20250929-v1:0") > 0


def test_two_rates_for_one_model_are_refused():
    with pytest.raises(ConfigError, match="two different rates"):
        Prices({"openai:mine": RATES, "mine": RATES.model_copy(update={"read": 1})})


def test_a_file_that_is_too_large(tmp_path):
    (tmp_path / "prices.json").write_text(json.dumps({"mine": RATES.model_dump()}) + " " * 2**20)
    with pytest.raises(ConfigError, match="1 MiB"):
        Prices.from_file(tmp_path / "prices.json")


@pytest.mark.parametrize(
    ("usage", "model", "known"),
    [(USAGE, "openai:unheard-of", 0), (Usage(), "mine", 0), (Usage(input_tokens=9), "mine", 9 * 4 / 1e6)],
)
def test_unknown_is_not_zero(usage, model, known):
    assert cost(usage, model, prices=OWN) is None
    meter = Meter(OWN)
    assert (meter.paid, meter.saved) == (0, 0)
    billed(meter, usage, model)
    billed(meter)
    assert (meter.paid, meter.saved, meter.paid_at_least) == (None, None, pytest.approx(PRICE + known))


def test_a_request_without_cache_figures_has_no_known_bill():
    meter = Meter(OWN)
    billed(meter, Usage(input_tokens=9, output_tokens=1), verdict="unreported")
    assert meter.paid is None


def test_each_request_is_priced_at_its_own_size():
    meter, model = Meter(), "openai:gpt-5.6-sol"
    usage = Usage(input_tokens=150_000, output_tokens=0, cached_input_tokens=0)
    billed(meter, usage, model)
    billed(meter, usage, model)
    assert meter.paid == pytest.approx(2 * cost(usage, model))
    assert meter.paid < cost(usage + usage, model)


def test_writes_have_the_lifetime_of_their_request():
    meter = Meter(OWN)
    billed(meter, lifetime=43200)
    assert meter.paid == pytest.approx(PRICE + 200 * (8 - 5) / 1e6)


def test_pings_and_storage_count_against_the_saving():
    meter = Meter(OWN)
    billed(meter, kind="ping")
    meter.on_event(CacheStorage(model="gemini:mine", created_tokens=10**6, token_seconds=1800 * 10**6))
    assert meter.paid == -meter.saved == pytest.approx(PRICE + 4 + 1)
    meter.on_event(CacheStorage(model="gemini:unheard-of", created_tokens=1, token_seconds=1))
    assert meter.paid is None


@pytest.mark.parametrize("model", MODELS)
def test_a_meter_agrees_with_explain(emulator, tmp_path, model):
    meter = Meter()
    plugins = [meter, Recorder(tmp_path / "log")]
    with Conversation(model, layers=LAYERS, client=emulator.client(model), plugins=plugins) as chat:
        replies = [chat.send(f"Question {number}.") for number in range(6)]
    bill = explain(tmp_path / "log")["cost"]
    assert (meter.paid, meter.saved) == pytest.approx((bill["paid"], bill["saving"]))
    assert meter.paid == pytest.approx(sum(cost(reply.usage, model) for reply in replies) + bill["storage"])
    assert meter.saved > 0


def test_a_prewarm_that_only_stores_a_cache(emulator):
    meter, model = Meter(), "gemini:gemini-3.8-flash"
    config = Config(prompt_cache={"gemini_strategy": "explicit"})
    with Conversation(model, layers=LAYERS, client=emulator.client(model), config=config, plugins=[meter]) as chat:
        chat.prewarm()
    assert meter.paid == -meter.saved > 0


def test_threads_share_a_meter():
    meter, interval = Meter(OWN), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: billed(meter), range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert meter.paid == pytest.approx(2000 * PRICE)
