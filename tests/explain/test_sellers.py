"""The names that other programs' logs give to sellers."""

import pytest

from explain.loops import explain, write_lines
from explain.writers import START, export
from warmprefix import Usage
from warmprefix_prices import cost

USAGE = Usage(input_tokens=1000, output_tokens=100)


def span(seller, model, answered):
    attributes = {
        "operation.name": "chat",
        "provider.name": seller,
        "request.model": model,
        "response.model": answered,
        "usage.input_tokens": 1000,
        "usage.output_tokens": 100,
    }
    return export({f"gen_ai.{name}": value for name, value in attributes.items()})


def payload(seller, model, answered):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}}
    fields = {"call_type": "completion", "startTime": START, "model_parameters": {}, "custom_llm_provider": seller}
    return fields | {"model": model, "response": {"model": answered, "usage": usage}}


@pytest.mark.parametrize("writer", [span, payload])
@pytest.mark.parametrize(
    ("seller", "model"),
    [
        ("x_ai", "grok-4"),
        ("xai", "grok-4"),
        ("mistral_ai", "mistral-large-latest"),
        ("cohere", "command-a-03-2025"),
        ("perplexity", "sonar-pro"),
        ("deepseek", "deepseek-chat"),
        ("groq", "llama-3.3-70b-versatile"),
        ("gcp.gen_ai", "gemini-2.5-pro"),
        ("gcp.gemini", "gemini-2.5-pro"),
        ("gcp.vertex_ai", "gemini-2.5-pro"),
        ("azure.ai.openai", "gpt-4o"),
        ("azure.ai.inference", "gpt-4o"),
        ("azure.ai.inference", "phi-4"),
        ("aws.bedrock", "us.anthropic.claude-sonnet-4-6"),
        ("litellm_proxy", "deepseek-chat"),
        ("litellm_proxy", "grok-4"),
    ],
)
def test_a_well_known_seller_has_its_price(tmp_path, writer, seller, model):
    report = explain(write_lines(tmp_path / "log", [writer(seller, model, model)]))
    assert report["cost"]["paid"] > 0


@pytest.mark.parametrize("writer", [span, payload])
def test_the_model_that_answered_is_the_one_that_is_priced(tmp_path, writer):
    report = explain(write_lines(tmp_path / "log", [writer("openai", "gpt-5", "gpt-5-mini")]))
    assert report["cost"]["paid"] == pytest.approx(cost(USAGE, "gpt-5-mini"))


@pytest.mark.parametrize("seller", ["ibm.watsonx.ai", "ollama"])
def test_a_seller_without_a_list_has_no_price_for_an_open_model(tmp_path, seller):
    report = explain(write_lines(tmp_path / "log", [span(seller, "deepseek-chat", "deepseek-chat")]))
    assert report["cost"]["paid"] is None
