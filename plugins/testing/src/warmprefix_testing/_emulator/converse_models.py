"""How the models behind Bedrock's Converse API differ, told apart by their ids."""

import re
from dataclasses import dataclass

from .claude import Claude

SECTIONS = ("tools", "system", "messages")


@dataclass(frozen=True)
class Model:
    """One model's rules. The defaults are those of a model that does not cache."""

    family: str = ""
    point_sections: tuple[str, ...] = ()
    """Where it takes a cache point."""
    minimum: int = 1024
    seconds: int = 300
    """How long an entry lasts whose point has no `ttl`."""
    takes_ttl: bool = False
    most_cached: int | None = None
    caches_implicitly: bool = False


NOVA = Model("nova", ("system", "messages"), minimum=1000, most_cached=20_000)
ERGO = Model("ergo", ("system",), seconds=1800)
GPT = Model("gpt", seconds=1800, caches_implicitly=True)
DEEPSEEK = Model("deepseek")
# An application inference profile's ARN does not say what is behind it.
UNNAMED = Model("", SECTIONS, takes_ttl=True)

# The first match wins.
MODEL_IDS = {
    r"claude-(v2|instant|3-(haiku|sonnet|opus)|3-5-sonnet-20240620)": Model("claude"),
    r"claude-3-5-haiku": Model("claude", SECTIONS, minimum=2048),
    r"claude-(3|[a-z]+-4(-1)?-\d{8})": Model("claude", SECTIONS),
    r"claude-opus-4-7": Model("claude", SECTIONS, minimum=4096, takes_ttl=True),
    r"\bnova-": NOVA,
    r"\bergo\b": ERGO,
    r"\bgpt-\d": GPT,
    r"\bdeepseek\b": DEEPSEEK,
    r":application-inference-profile/": UNNAMED,
}


def find_model(model_id: str) -> Model:
    for pattern, model in MODEL_IDS.items():
        if re.search(pattern, model_id):
            return model
    if "claude" in model_id:
        return Model("claude", SECTIONS, minimum=Claude(model_id).minimum, takes_ttl=True)
    return Model()
