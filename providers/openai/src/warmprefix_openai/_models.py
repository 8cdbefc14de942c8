"""How each of OpenAI's own models caches, what a read costs and how much it takes."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Model:
    """The defaults describe a model that is not known."""

    first_party: bool = False
    """It is OpenAI's own: it takes `allowed_tools`, `additional_tools` and strict structured output."""
    lifetime: int = 300
    """Seconds that an unread entry lasts, at the least, unless a longer retention is chosen."""
    breakpoints: bool = False
    """It caches at explicit breakpoints, and bills writes."""
    in_memory: bool = False
    """It takes the retention `in_memory`."""
    keeps_reasoning: bool = False
    """Its reasoning survives a user message in the middle of a turn."""
    read_price: float | None = None
    """What a cached token costs, as a share of the input price."""
    max_input_tokens: int | None = None


_GPT_4 = Model(first_party=True, in_memory=True, keeps_reasoning=True)
_O_SERIES = Model(first_party=True, in_memory=True, max_input_tokens=200_000)
_GPT_5 = Model(first_party=True, in_memory=True, read_price=0.1, max_input_tokens=272_000)
_GPT_5_6 = Model(
    first_party=True, lifetime=1800, breakpoints=True, keeps_reasoning=True, read_price=0.1, max_input_tokens=922_000
)

# The first match holds. From GPT-5 on, 128,000 tokens of the advertised window are set aside for output.
_MODELS = {
    r"gpt-6\.[1-9]": replace(_GPT_5_6, read_price=0.05),
    r"gpt-(5\.[6-9]|6|6\.0)": _GPT_5_6,
    r"gpt-5\.5": replace(_GPT_5, lifetime=86400, in_memory=False, max_input_tokens=872_000),
    r"gpt-5(\.[1-4])?-chat": replace(_GPT_5, max_input_tokens=128_000),
    r"gpt-5\.4-(mini|nano)": _GPT_5,
    r"gpt-5\.4": replace(_GPT_5, max_input_tokens=922_000),
    r"gpt-5(\.[1-3])?": _GPT_5,
    r"o1-(mini|preview)": replace(_O_SERIES, read_price=0.5, max_input_tokens=128_000),
    r"o1|o3-mini": replace(_O_SERIES, read_price=0.5),
    r"o[34]": replace(_O_SERIES, read_price=0.25),
    r"gpt-4\.1": replace(_GPT_4, read_price=0.25, max_input_tokens=1_000_000),
    r"gpt-4o": replace(_GPT_4, read_price=0.5, max_input_tokens=128_000),
}


def model_named(name: str) -> Model:
    """What is known of a model, or of one that was fine-tuned from it."""
    base_name = name.lower().removeprefix("ft:")
    for pattern, model in _MODELS.items():
        if re.match(rf"({pattern})(-|$)", base_name):
            return model
    return Model()
