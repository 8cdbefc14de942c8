"""What each model allows."""

import re
from typing import NamedTuple


class Rules(NamedTuple):
    minimum: int
    """The shortest prefix that is cached, in tokens."""
    binds_thinking: bool = False
    """A thinking block is valid only behind the prefix that it was made with."""
    keeps_thinking: bool = True
    """Earlier thinking, and the cache behind it, survive a user message."""
    changes_tools: bool = False
    """Tools can be added and removed in the middle of a conversation."""


_MODELS = {
    "(opus|sonnet)-5-[56]|(fable|mythos)-5-[12]": Rules(512, binds_thinking=True, changes_tools=True),
    "haiku-5-5": Rules(512, binds_thinking=True, keeps_thinking=False, changes_tools=True),
    "(opus|fable|mythos)-5": Rules(512, changes_tools=True),
    "opus-4-8": Rules(1024, changes_tools=True),
    "sonnet-(5|4-6)": Rules(1024),
    "opus-4-7": Rules(2048),
    "opus-4-[56]": Rules(4096),
    "haiku-4-5": Rules(4096, keeps_thinking=False),
    "sonnet-4(-[05])?|opus-4(-[01])?|3-[57]-sonnet": Rules(1024, keeps_thinking=False),
}
_UNKNOWN = Rules(1024, binds_thinking=True, keeps_thinking=False)


def rules_for(model: str) -> Rules:
    # Cloud ids wrap the name and may add a date, but a further version digit is another model.
    name = model.replace(".", "-")
    matches = (rules for names, rules in _MODELS.items() if re.search(rf"claude-({names})(?!-?\d\b)", name))
    return next(matches, _UNKNOWN)
