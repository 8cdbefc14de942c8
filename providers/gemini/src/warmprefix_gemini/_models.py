"""What each model allows and costs."""

import re
from dataclasses import dataclass, replace

_WINDOW = 1_048_576


@dataclass(frozen=True)
class Rules:
    """The defaults are what is safe on a model that we do not know."""

    min_cache_tokens: int = 4096
    slack_tokens: int = 1024
    """How much of the previous request an implicit hit may process again."""
    takes_explicit_cache: bool = False
    needs_signatures: bool = True
    """A step's first function call is refused without a thought signature."""
    takes_prefill: bool = False
    """A request may end with a model turn."""
    takes_mixed_turns: bool = False
    """A lone function response may share its turn with text and files."""
    takes_files_in_results: bool = False
    takes_schema_with_tools: bool = False
    max_input_tokens: int | None = None
    read_price: float | None = None
    """As a share of the price of input."""


_GEMINI_2_5 = Rules(
    min_cache_tokens=2048,
    takes_explicit_cache=True,
    needs_signatures=False,
    takes_prefill=True,
    takes_mixed_turns=True,
    max_input_tokens=_WINDOW,
    read_price=0.1,
)
_GEMINI_3 = Rules(
    takes_explicit_cache=True,
    takes_files_in_results=True,
    takes_schema_with_tools=True,
    max_input_tokens=_WINDOW,
    read_price=0.1,
)
# The first pattern that is in a model's name holds.
_MODELS = {
    r"gemini-2\.5-(flash|pro)": _GEMINI_2_5,
    r"gemini-(1\.5|2\.0)-": Rules(takes_prefill=True, takes_mixed_turns=True),
    r"gemini-3\.5-flash-lite": _GEMINI_3,
    r"gemini-3(\.[0-5])?-": replace(_GEMINI_3, takes_prefill=True, takes_mixed_turns=True),
    r"gemini-3\.": _GEMINI_3,
    r"gemini-4[.-]": replace(_GEMINI_3, takes_explicit_cache=False, slack_tokens=2050, read_price=0.05),
}
# These variants have windows and prices of their own.
_MEDIA_MODEL = r"image|tts|live|audio|transcribe"

# An hour's storage over the price of input, both in dollars per million tokens.
_HOURLY_STORAGE = {
    r"gemini-2\.5-flash$": 1.00 / 0.30,
    r"gemini-2\.5-pro$": 4.50 / 1.25,
    r"gemini-3\.1-pro": 4.50 / 2.00,
    r"gemini-3\.[678]-flash$": 0.50 / 0.75,
}


def rules_for(model: str) -> Rules:
    rules = next((rules for pattern, rules in _MODELS.items() if re.search(pattern, model)), Rules())
    if re.search(_MEDIA_MODEL, model):
        return replace(rules, max_input_tokens=None, read_price=None)
    return rules


def storage_price(model: str, seconds: float) -> float | None:
    """What storing a token for so long costs, as a share of the price of input. None where it is not known."""
    for pattern, hourly in _HOURLY_STORAGE.items():
        if re.search(pattern, model):
            return hourly * seconds / 3600
    return None
