"""What each model allows."""

import re
from typing import NamedTuple


class Rules(NamedTuple):
    minimum: int
    """The shortest prefix that is cached, in tokens."""
    explicit: bool
    """It is known to take a cachedContent."""
    slack: int = 1024
    """How much of the previous request an implicit hit may process again."""
    needs_signatures: bool = True
    """A step's first function call is refused without a thought signature."""


_MODELS = {
    r"gemini-2\.5-(flash|pro)": Rules(2048, explicit=True, needs_signatures=False),
    r"gemini-3[.-]": Rules(4096, explicit=True),
    r"gemini-4[.-]": Rules(4096, explicit=False, slack=2050),
}
_UNKNOWN = Rules(4096, explicit=False)


def rules_for(model: str) -> Rules:
    return next((rules for pattern, rules in _MODELS.items() if re.search(pattern, model)), _UNKNOWN)
