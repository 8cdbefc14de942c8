"""What each model allows."""

import re
from typing import NamedTuple


class Rules(NamedTuple):
    minimum: int = 1024
    """The shortest prompt that is cached, in tokens; 0 where it is not known."""
    lifetime: int = 300
    """Seconds that an unread entry lasts, at the least, unless a longer retention is chosen."""
    first_party: bool = True
    """It takes `allowed_tools` and, on Responses, `additional_tools`."""
    breakpoints: bool = False
    """It caches at explicit breakpoints, and bills writes."""
    in_memory: bool = False
    keeps_reasoning: bool = True
    """Its reasoning survives a user message in the middle of a turn."""
    cache_control: bool = False
    """It is Claude behind a gateway."""
    strict_roles: bool = False
    """It refuses a user message right after a tool message."""


_MODELS = {
    r"gpt-(5\.[6-9]|6(\.\d)?)(-|$)": Rules(lifetime=1800, breakpoints=True),
    r"gpt-5\.5(-|$)": Rules(lifetime=86400, keeps_reasoning=False),
    r"(gpt-5(\.[1-4])?|o[134])(-|$)": Rules(in_memory=True, keeps_reasoning=False),
    r"gpt-4(o|\.1)(-|$)": Rules(in_memory=True),
    r".*claude": Rules(first_party=False, cache_control=True, keeps_reasoning=False),
    r".*(mi|magi|mini|dev|code)stral": Rules(0, first_party=False, keeps_reasoning=False, strict_roles=True),
}
_UNKNOWN = Rules(minimum=0, first_party=False, keeps_reasoning=False)


def rules_for(model: str) -> Rules:
    name = model.lower().removeprefix("ft:")
    return next((rules for pattern, rules in _MODELS.items() if re.match(pattern, name)), _UNKNOWN)
