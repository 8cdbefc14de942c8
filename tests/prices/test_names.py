"""Whose price a name has, if anybody's."""

import pytest

from warmprefix import Usage
from warmprefix_prices import Prices, Rates, cost

USAGE = Usage(input_tokens=1000, output_tokens=100)


@pytest.mark.parametrize(
    ("name", "makers"),
    [
        ("anthropic:claude-opus-5-5@default", "claude-opus-5-5"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("vertex_ai/claude-opus-5-5", "claude-opus-5-5"),
        ("anthropic/claude-opus-5-5", "claude-opus-5-5"),
        ("openrouter/anthropic/claude-opus-5.5", "claude-opus-5-5"),
        ("claude-opus-5-5[1m]", "claude-opus-5-5"),
        ("azure/gpt-5.5", "gpt-5.5"),
        ("third-party:deepseek-chat", "deepseek-chat"),
        ("gemini/gemini-3.8-flash", "gemini-3.8-flash"),
        ("gemini:projects/p/locations/global/publishers/google/models/gemini-3.8-flash", "gemini-3.8-flash"),
        ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview"),
    ],
)
def test_a_sellers_spelling_has_a_price(name, makers):
    assert cost(USAGE, name) == pytest.approx(cost(USAGE, makers))


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-r1",
        "deepseek-r1:8b",
        "deepseek-r1:latest",
        "mistral-nemo:12b",
        "gpt-oss-20b",
        "DeepSeek-R1-Distill-Qwen-7B-Q4_K_M.gguf",
        "/models/gpt-5.5.gguf",
        "hf.co/unsloth/Qwen3-32B-GGUF:Q4_K_M",
        "Qwen/Qwen3-32B",
        "meta-llama/Llama-3.1-8B-Instruct",
        "openai/gpt-oss-20b",
        "google/gemma-3-27b-it",
        "ollama/mistral-nemo",
        "hosted_vllm/qwen/qwen3-32b",
        "claude-opus-4-5-distill-qwen",
        "gemini-3.8-flash-tiny",
    ],
)
@pytest.mark.parametrize("provider", ["", "openai-chat:"])
def test_a_name_that_only_looks_like_a_hosted_models_has_no_price(provider, name):
    assert cost(USAGE, provider + name) is None
    assert cost(USAGE, provider + name, prices=Prices({name: Rates(input=1, output=0, read=0)})) == 0.001


def test_an_open_model_has_the_price_of_its_seller_alone():
    def at(seller):
        return cost(USAGE.model_copy(update={"seller": seller}), "openai/gpt-oss-120b")

    assert at("groq") == cost(USAGE, "groq/openai/gpt-oss-120b") != at("openrouter")
    assert None not in (at("groq"), at("openrouter"))
    assert at("somebody") is at("ollama") is None


def test_a_fine_tune_costs_more_than_its_base():
    assert cost(USAGE, "openai:ft:gpt-4o-mini-2024-07-18:org::id") > cost(USAGE, "gpt-4o-mini")


def test_a_gateways_prefix_is_no_part_of_the_name():
    assert cost(USAGE, "litellm_proxy/deepseek-chat") == cost(USAGE, "deepseek-chat") > 0
    assert cost(USAGE, "litellm_proxy/ollama/mistral-nemo") is None
