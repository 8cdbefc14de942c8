"""List prices under Bedrock's spellings."""

import pytest

from warmprefix_prices import Prices

PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/"
FOUNDATION = "arn:aws:bedrock:us-east-1::foundation-model/"


@pytest.mark.parametrize("prefix", ["", "us.", "eu.", "apac.", "ca.", f"{PROFILE}eu.", FOUNDATION, "bedrock/us."])
@pytest.mark.parametrize(
    "model", ["anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic.claude-opus-5-5", "amazon.nova-2-lite-v1:0"]
)
def test_a_regional_price_is_a_tenth_above_the_global(prefix, model):
    regional, everywhere = Prices().rates(f"bedrock:{prefix}{model}"), Prices().rates(f"bedrock:global.{model}")
    assert (regional.input, regional.read) == pytest.approx((1.1 * everywhere.input, 1.1 * everywhere.read))
    assert Prices().rates(f"{PROFILE}global.{model}") == everywhere


@pytest.mark.parametrize("model", ["amazon.nova-lite-v1:0", "us.amazon.nova-pro-v1:0", "eu.amazon.nova-micro-v1:0"])
def test_nova_reads_at_a_quarter_and_writes_at_no_extra_cost(model):
    rates = Prices().rates(model)
    assert rates.read == pytest.approx(rates.input / 4)
    assert rates.request_cost(1000, written={300: 1000}) == rates.request_cost(1000)


def test_an_arn_that_names_no_model_has_a_price_only_by_like():
    arn = "bedrock:arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
    assert Prices().rates(arn) is None
    assert Prices().rates(arn, like="us.amazon.nova-pro-v1:0") == Prices().rates("amazon.nova-pro-v1:0")
