"""A model's facts, under any seller's spelling and on any API."""

import pytest

from warmprefix.toolkit import ModelProfile, find_adapter, find_profile

APIS = ["anthropic", "openai", "openai-chat", "gemini"]
MILLION = 1_000_000
SPELLINGS = {
    "claude-sonnet-4-6": [
        "us.anthropic.claude-sonnet-4-6-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-4-6",
        "anthropic/claude-sonnet-4.6",
        "anthropic/claude-sonnet-4.6:thinking",
        "@team/claude-sonnet-4-6",
        "claude-4.6-sonnet",
        "claude-sonnet-4-6@default",
        "claude-sonnet-4-6-20260217",
        "claude-sonnet-4-6[1m]",
        "databricks-claude-sonnet-4-6",
        "projects/llama-farm/locations/global/publishers/anthropic/models/claude-sonnet-4-6",
        "CLAUDE-SONNET-4-6",
        "sonnet-4.6",
    ],
    "claude-opus-4-0": ["claude-opus-4-20250514", "claude-opus-4@20250514", "claude-4-opus"],
    "claude-3-5-haiku": ["claude-3-5-haiku@20241022", "anthropic/claude-3.5-haiku"],
    "claude": ["sonnet", "team/opus-latest", "claude-next"],
    "gpt-5.6-sol": [
        "openai/gpt-5.6-sol",
        "global.openai.gpt-5.6-sol",
        "azure/gpt-5.6-sol",
        "gpt-5.6-sol-2026-07-09",
        "databricks-gpt-5-6-sol",
        "GPT-5.6-Sol",
    ],
    "gpt-5": ["gpt-5-2025-08-07", "openai/gpt-5:online"],
    "gpt-4.1": ["ft:gpt-4.1-2025-04-14:acme::a1", "ft:gpt-4.1:acme:haiku-writer:a1", "ft:gpt-4.1:acme:distilled:a1"],
    "o3": ["openai/o3", "openai/o3:online", "o3-2025-04-16"],
    "gemini-3.8-flash": [
        "models/gemini-3.8-flash",
        "google/gemini-3.8-flash",
        "gemini-3.8-flash@default",
        "databricks-gemini-3-8-flash",
        "projects/opus-live/locations/global/publishers/google/models/gemini-3.8-flash",
    ],
}


def facts(profile):
    return profile.model_dump(exclude={"name"})


@pytest.mark.parametrize(("model", "spelling"), [(model, each) for model in SPELLINGS for each in SPELLINGS[model]])
def test_every_spelling_has_one_profile_on_every_api(model, spelling):
    expected = find_profile(model)
    assert expected.maker
    for api in APIS:
        assert facts(find_adapter(api)(spelling).profile) == facts(expected)


@pytest.mark.parametrize(
    "name",
    [
        "gpt-oss-120b",
        "openai.gpt-oss-120b-1:0",
        "gpt-35-turbo",
        "gpt-4-1106-preview",
        "cerebras/Cerebras-GPT-6.7B",
        "Qwen3.5-27B-Claude-4.6-Opus-Reasoning-Distilled",
        "Qwen3-14B-GPT-5.2-High-Reasoning-Distill",
        "Qwen3-8B-Gemini-2.5-Flash-Distill",
        "mistral-claude-chat:7b",
        "Helsinki-NLP/opus-mt-en-de",
        "magnum-opus-72b",
        "octopus-v2",
        "marco-o1",
        "O1-OPEN/OpenO1-LLama-8B",
        "qwen3-8b",
        "",
    ],
)
def test_a_namesake_has_no_facts(name):
    assert find_profile(name) == ModelProfile(name=name)


@pytest.mark.parametrize(
    ("model", "minimum", "window", "read", "binds", "keeps", "prefill", "role"),
    [
        ("opus-5-6", 512, MILLION, 0.05, True, True, False, "system"),
        ("sonnet-5-6", 512, MILLION, 0.05, True, True, False, "system"),
        ("fable-5-2", 512, MILLION, 0.025, True, True, False, "system"),
        ("mythos-5-1", 512, MILLION, 0.025, True, True, False, "system"),
        ("opus-5-5", 512, MILLION, 0.05, True, True, False, "system"),
        ("sonnet-5-5", 512, MILLION, 0.05, True, True, False, "user"),
        ("haiku-5-5", 512, MILLION, 0.1, True, True, False, "user"),
        ("opus-5", 512, MILLION, 0.1, False, True, False, "system"),
        ("fable-5", 512, MILLION, 0.1, False, True, False, "system"),
        ("opus-4-8", 1024, MILLION, 0.1, False, True, False, "system"),
        ("sonnet-5", 1024, MILLION, 0.1, False, True, False, "user"),
        ("sonnet-4-6", 1024, MILLION, 0.1, False, True, False, "user"),
        ("opus-4-7", 2048, MILLION, 0.1, False, True, False, "user"),
        ("opus-4-6", 4096, MILLION, 0.1, False, True, False, "user"),
        ("opus-4-5", 4096, 200_000, 0.1, False, True, True, "user"),
        ("haiku-4-5", 4096, 200_000, 0.1, False, False, True, "user"),
        ("sonnet-4-5", 1024, 200_000, 0.1, False, False, True, "user"),
        ("3-7-sonnet", 1024, 200_000, 0.1, False, False, True, "user"),
        ("next", 1024, None, None, True, False, False, "user"),
    ],
)
def test_claudes_facts(model, minimum, window, read, binds, keeps, prefill, role):
    found = find_profile(f"claude-{model}")
    assert (found.min_cache_tokens, found.max_input_tokens, found.read_price) == (minimum, window, read)
    assert (found.binds_thinking, found.keeps_thinking, found.takes_prefill) == (binds, keeps, prefill)
    assert found.note_role == role
    assert found.appends_tools == (role == "system" or model.endswith("5-5"))
    assert [(each.seconds, each.write_price) for each in found.lifetimes] == [(300, 1.25), (3600, 2)]


@pytest.mark.parametrize(
    ("model", "window", "read", "lifetime", "write", "caching", "caches_instructions"),
    [
        ("gpt-6.3-astra", 922_000, 0.05, 1800, 1.25, "breakpoints", False),
        ("gpt-6.2-sol", 922_000, 0.05, 1800, 1.25, "breakpoints", False),
        ("gpt-6.1-terra", 922_000, 0.05, 1800, 1.25, "breakpoints", True),
        ("gpt-6-luna", 922_000, 0.1, 1800, 1.25, "breakpoints", True),
        ("gpt-5.6-sol", 922_000, 0.1, 1800, 1.25, "breakpoints", True),
        ("gpt-5.5", 872_000, 0.1, 86_400, 1, "automatic", True),
        ("gpt-5.4", 922_000, 0.1, 300, 1, "automatic", True),
        ("gpt-5.4-mini", 272_000, 0.1, 300, 1, "automatic", True),
        ("gpt-5.2-chat-latest", 128_000, 0.1, 300, 1, "automatic", True),
        ("gpt-5", 272_000, 0.1, 300, 1, "automatic", True),
        ("gpt-4.1-mini", MILLION, 0.25, 300, 1, "automatic", True),
        ("gpt-4o", 128_000, 0.5, 300, 1, "automatic", True),
        ("o4-mini", 200_000, 0.25, 300, 1, "automatic", True),
        ("o3-mini", 200_000, 0.5, 300, 1, "automatic", True),
        ("o1-mini", 128_000, 0.5, 300, 1, "automatic", True),
    ],
)
def test_openais_facts(model, window, read, lifetime, write, caching, caches_instructions):
    found = find_profile(model)
    assert (found.min_cache_tokens, found.max_input_tokens, found.read_price) == (1024, window, read)
    assert (found.lifetimes[0].seconds, found.lifetimes[0].write_price) == (lifetime, write)
    assert (found.caching, found.caches_instructions) == (caching, caches_instructions)


@pytest.mark.parametrize(
    ("model", "minimum", "read", "stored", "storage", "signs", "prefill"),
    [
        ("4-helium", 4096, 0.05, False, None, True, False),
        ("3.8-flash", 4096, 0.1, True, 0.667, True, False),
        ("3.5-flash-lite", 4096, 0.1, True, None, True, False),
        ("3.5-flash", 4096, 0.1, True, None, True, True),
        ("3.1-pro-preview", 4096, 0.1, True, 2.25, True, True),
        ("2.5-pro", 2048, 0.1, True, 3.6, False, True),
        ("2.5-flash", 2048, 0.1, True, 3.333, False, True),
        ("2.5-flash-image", 2048, None, True, None, False, True),
        ("flash-latest", 4096, None, False, None, True, False),
    ],
)
def test_geminis_facts(model, minimum, read, stored, storage, signs, prefill):
    found = find_profile(f"gemini-{model}")
    assert (found.min_cache_tokens, found.read_price, found.takes_stored_cache) == (minimum, read, stored)
    assert (found.storage_price, found.needs_signatures, found.takes_prefill) == (storage, signs, prefill)


@pytest.mark.parametrize(
    ("model", "newest"),
    [
        ("claude-opus-5-7", "claude-opus-5-6"),
        ("claude-sonnet-6", "claude-sonnet-5-6"),
        ("claude-haiku-5-6", "claude-haiku-5-5"),
        ("claude-fable-5-3", "claude-fable-5-2"),
        ("gpt-6.10-sol", "gpt-6.3-astra"),
        ("gpt-7", "gpt-6.3-astra"),
        ("o5", "o4-mini"),
        ("gemini-3.9-flash", "gemini-3.8-flash"),
        ("gemini-5-pro", "gemini-4-neon"),
    ],
)
def test_a_newer_model_inherits_all_but_the_role_of_notes(model, newest):
    assert facts(find_profile(model)) == facts(find_profile(newest)) | {"note_role": "user"}


@pytest.mark.parametrize(
    ("model", "seller", "fact", "value"),
    [
        ("us.anthropic.claude-opus-4-7", "", "min_cache_tokens", 4096),
        ("claude-opus-4-7", "bedrock", "min_cache_tokens", 4096),
        ("anthropic/claude-opus-4.7", "", "min_cache_tokens", 2048),
        ("us.anthropic.claude-opus-4-8", "", "min_cache_tokens", 1024),
        ("gemini-2.5-flash", "gemini-api", "needs_signatures", True),
        ("gemini-2.5-flash", "vertex", "needs_signatures", False),
        ("gemini-2.5-flash-lite", "gemini-api", "needs_signatures", False),
        ("qwen3.6-plus", "", "caching", "either"),
        ("qwen/qwen3.6-plus", "", "caching", "marked"),
    ],
)
def test_a_seller_may_override_a_fact(model, seller, fact, value):
    assert getattr(find_profile(model, seller=seller), fact) == value
