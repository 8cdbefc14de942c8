"""`Config(models=...)`: facts that no table can know."""

import json

import httpx2
import pytest

from explain.loops import explain
from support import RULES, save_under
from warmprefix import Config, ConfigError, Conversation, Layer
from warmprefix.toolkit import find_profile
from warmprefix_prices import Meter
from warmprefix_record import Recorder

LAYERS = [Layer(id="rules", render=RULES)]


def serving(emulator, api, model):
    """A client of a server on which every name stands for `model`."""
    inner = emulator.transport

    def answer(request):
        body = json.loads(request.content)
        url = str(request.url).replace("/prod:", f"/{model}:")
        if "model" in body:
            body["model"] = model
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        return inner.handle_request(httpx2.Request("POST", url, headers=headers, json=body))

    emulator.transport = httpx2.MockTransport(answer)
    return emulator.client(api)


@pytest.mark.parametrize("key", ["prod", "openai:prod", "anthropic:prod"])
@pytest.mark.parametrize("like", ["gpt-5.6-sol", "openai:gpt-5.6-sol", "openai-chat:openai/gpt-5.6-sol", "GPT-5.6-Sol"])
def test_like_gives_another_models_requests(key, like):
    config = Config(models={key: {"like": like}})
    body = Conversation("openai:prod", config=config, layers=LAYERS).preview("hi")
    assert body["model"] == "prod"
    assert "prompt_cache_breakpoint" in str(body["input"][0])


@pytest.mark.parametrize("name", ["qwen3:8b", "us.acme.model-v1:0", "ft:gpt-4.1:acme::a1"])
@pytest.mark.parametrize("provider", ["", "openai-chat:"])
def test_a_name_may_hold_a_colon(name, provider):
    config = Config(models={provider + name: {"max_input_tokens": 32_000}})
    assert find_profile(name, config).max_input_tokens == 32_000


def test_a_chain_is_followed_and_the_nearest_fact_wins():
    models = {
        "prod": {"like": "openai:base", "max_input_tokens": 9000},
        "base": {"like": "claude-haiku-4-5", "max_input_tokens": 5, "lifetimes": [{"seconds": 60}]},
        "claude-haiku-4-5": {"read_price": 0.2},
    }
    found = find_profile("prod", Config(models=models))
    assert (found.name, found.min_cache_tokens, found.max_input_tokens) == ("claude-haiku-4-5", 4096, 9000)
    assert (found.read_price, [each.seconds for each in found.lifetimes]) == (0.2, [60])
    assert find_profile("claude-haiku-4-5").read_price == 0.1


def test_a_cycle_ends_where_it_began():
    config = Config(models={"a": {"like": "b"}, "b": {"like": "a", "read_price": 0.5}, "o3": {"like": "o3"}})
    assert (find_profile("a", config).name, find_profile("a", config).read_price) == ("a", 0.5)
    assert find_profile("o3", config) == find_profile("o3")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("c.yaml", "context:\n  models:\n    prod: {like: gpt-5.6-sol, max_input_tokens: 32000, read_price: 1}"),
        ("c.toml", '[models.prod]\nlike = "gpt-5.6-sol"\nmax_input_tokens = 32_000\nread_price = 1'),
    ],
)
def test_a_file_may_name_models(tmp_path, file, text):
    found = find_profile("prod", Config.from_file(save_under(tmp_path, file, text)))
    assert (found.caching, found.max_input_tokens, found.read_price) == ("breakpoints", 32_000, 1)


@pytest.mark.parametrize(
    ("models", "named"),
    [
        ({"prod": {"lkie": "o3"}}, "prod.lkie"),
        ({"prod": {"like": ""}}, "prod.like"),
        ({"prod": {"like": 5.6}}, "prod.like"),
        ({"prod": {"max_input_tokens": 0}}, "prod.max_input_tokens"),
        ({"prod": {"max_input_tokens": True}}, "prod.max_input_tokens"),
        ({"prod": {"read_price": float("nan")}}, "prod.read_price"),
        ({"prod": {"lifetimes": [{"second": 5}]}}, "prod.lifetimes"),
        ({"prod": "o3"}, "models.prod"),
        (["prod"], "models"),
        ({"openai:prod": {"like": "o3"}, "anthropic:prod": {"like": "claude-opus-5"}}, "prod has two different"),
    ],
)
def test_a_bad_entry_is_named(models, named):
    with pytest.raises(ConfigError, match=named):
        Config(models=models)


def test_entries_are_saved_and_a_load_replaces_them_one_by_one(emulator):
    def like_of(chat, model):
        chat.switch_model(model)
        chat.send("hi")
        return chat.events[-1].like

    client = serving(emulator, "openai", "gpt-4.1")
    config = Config(models={"a": {"like": "gpt-4.1"}, "openai:b": {"like": "gpt-4.1"}})
    saved = Conversation("openai:a", client=client, config=config).dumps()
    changed = Conversation.loads(saved, client=client, config=Config(models={"b": {"like": "gpt-4o"}}))
    for chat in (changed, Conversation.loads(changed.dumps(), client=client)):
        assert [like_of(chat, f"openai:{name}") for name in "abc"] == ["gpt-4.1", "gpt-4o", None]


@pytest.mark.parametrize(
    ("api", "model", "like"),
    [
        ("openai", "gpt-5.6-sol", "gpt-5.6-sol"),
        ("openai", "gpt-5.6-sol", "openai:gpt-5.6-sol"),
        ("openai", "gpt-5.6-sol", "openai/gpt-5.6-sol"),
        ("openai", "gpt-5.6-sol", "global.openai.gpt-5.6-sol"),
        ("openai", "gpt-5.6-sol", "azure/gpt-5.6-sol"),
        ("anthropic", "claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-6"),
        ("anthropic", "claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-6-v1:0"),
        ("anthropic", "claude-sonnet-4-6", "claude-sonnet-4-6@default"),
        ("openai", "gpt-5.6-sol", "databricks-gpt-5-6-sol"),
        ("anthropic", "claude-sonnet-4-6", "claude-4.6-sonnet"),
        ("anthropic", "claude-sonnet-4-6", "bedrock/us.anthropic.claude-sonnet-4-6-v1:0"),
        ("anthropic", "claude-sonnet-4-6", "anthropic/claude-sonnet-4-6"),
        ("openai-chat", "claude-sonnet-4-6", "anthropic/claude-sonnet-4.6"),
        ("gemini", "gemini-3.8-flash", "models/gemini-3.8-flash"),
    ],
)
def test_the_meter_and_the_log_are_priced_by_like(emulator, tmp_path, api, model, like):
    def run(name, *plugins):
        emulator.drop_caches()
        meter = Meter()
        config = Config(models={"prod": {"like": like}}, prompt_cache={"gemini_strategy": "implicit"})
        with Conversation(name, client=client, config=config, layers=LAYERS, plugins=[meter, *plugins]) as chat:
            assert [chat.send(text).verdict for text in ("one", "two")] == ["cold", "hit"]
        return meter.paid, {event.like for event in chat.events}

    client = serving(emulator, api, model)
    listed, _ = run(f"{api}:{model}")
    paid, likes = run(f"{api}:prod", Recorder(tmp_path / "log"))
    assert likes == {like.removeprefix("openai:")}
    assert paid == pytest.approx(listed, rel=0.11)  # A cloud's regional endpoint costs a tenth more.
    assert explain(tmp_path / "log")["cost"]["paid"] == pytest.approx(paid, abs=1e-5)
