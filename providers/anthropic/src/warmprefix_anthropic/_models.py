"""What each model allows, and what its cache costs."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Rules:
    """One model's rules. The defaults are those of Claude 4.6."""

    minimum: int = 1024
    """The shortest prefix that is cached, in tokens."""
    binds_thinking: bool = False
    """A thinking block is valid only behind the prefix that it was made with."""
    keeps_thinking: bool = True
    """Earlier thinking, and the cache behind it, survive a user message."""
    changes_tools: bool = False
    """Tools can be added and removed in the middle of a conversation."""
    takes_prefill: bool = False
    """A request may end with the assistant's own text, which the model then continues."""
    takes_output_format: bool = True
    """The model has structured output."""
    follows_markers: bool = True
    """An entry lasts and costs what its marker asks for. Compatible servers take markers and cache in their own way."""
    window: int | None = 1_000_000
    """The most input tokens, where that is known."""
    max_output: int = 64_000
    """A `max_tokens` that the model is sure to take."""
    read_price: float | None = 0.1
    """What a cached token costs, as a share of a plain input token, where that is known."""


_CLAUDE_5 = Rules(minimum=512, changes_tools=True)
_BINDING = replace(_CLAUDE_5, binds_thinking=True)
_CLAUDE_4_5 = Rules(keeps_thinking=False, takes_prefill=True, window=200_000)
_CLAUDE_4 = replace(_CLAUDE_4_5, takes_output_format=False)

_MODELS = {
    "(opus|sonnet)-5-6": replace(_BINDING, window=None, read_price=None),
    "(opus|sonnet)-5-5": replace(_BINDING, read_price=0.05),
    "(fable|mythos)-5-[12]": replace(_BINDING, read_price=0.025),
    "haiku-5-5": replace(_BINDING, keeps_thinking=False),
    "(opus|fable|mythos)-5": _CLAUDE_5,
    "opus-4-8": Rules(changes_tools=True),
    "sonnet-(5|4-6)": Rules(),
    "opus-4-7": Rules(minimum=2048),
    "opus-4-6": Rules(minimum=4096),
    "opus-4-5": replace(_CLAUDE_4_5, minimum=4096, keeps_thinking=True),
    "haiku-4-5": replace(_CLAUDE_4_5, minimum=4096),
    "sonnet-4-5": _CLAUDE_4_5,
    "opus-4-1": replace(_CLAUDE_4_5, max_output=32_000),
    "opus-4(-0)?": replace(_CLAUDE_4, max_output=32_000),
    "sonnet-4(-0)?|3-[57]-sonnet": _CLAUDE_4,
}

_UNKNOWN_CLAUDE = Rules(
    binds_thinking=True, keeps_thinking=False, takes_output_format=False, window=None, read_price=None
)
_OTHER_MAKER = replace(_UNKNOWN_CLAUDE, takes_prefill=True, follows_markers=False)


def rules_for(model: str) -> Rules:
    """The rules of a model, in the spelling of any platform. An unknown one gets rules that are safe everywhere."""
    name = model.replace(".", "-")
    for pattern, rules in _MODELS.items():
        # Cloud ids wrap the name and may add a date, but a further version digit is another model.
        if re.search(rf"claude-({pattern})(?!-?\d\b)", name):
            return rules
    # A gateway's alias may give the family alone, and a Bedrock profile's ARN no name at all.
    is_claude = re.search(r"claude|opus|sonnet|haiku|fable|mythos|^arn:", name, re.I)
    return _UNKNOWN_CLAUDE if is_claude else _OTHER_MAKER
