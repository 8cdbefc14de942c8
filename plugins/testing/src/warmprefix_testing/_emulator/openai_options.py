"""The options that OpenAI refuses: values out of range, and what a model does not support."""

import re
from math import inf
from typing import NamedTuple

from .openai_common import base_name, gpt_version
from .openai_updates import effort_of, is_update
from .records import Json
from .refusal import Refusal


class Range(NamedTuple):
    kind: str
    lowest: int
    highest: float = inf


RANGES = {
    "temperature": Range("decimal", 0, 2),
    "top_p": Range("decimal", 0, 1),
    "frequency_penalty": Range("decimal", -2, 2),
    "presence_penalty": Range("decimal", -2, 2),
    "top_logprobs": Range("integer", 0, 20),
    "n": Range("integer", 1, 128),
    "max_tokens": Range("integer", 1),
    "max_completion_tokens": Range("integer", 1),
    "max_output_tokens": Range("integer", 16),
}
SAMPLING_DEFAULTS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logprobs": False}

# The first match wins. Variants that have levels of their own, and models that are not listed, take any effort.
EFFORTS = {
    r".*-(chat|codex|pro|search|deep-research)": None,
    r"gpt-[34]": (),
    r"o\d": ("low", "medium", "high"),
    r"gpt-5(-|$)": ("minimal", "low", "medium", "high"),
    r"gpt-5\.1": ("none", "low", "medium", "high"),
    r"gpt-5\.[2-5]": ("none", "low", "medium", "high", "xhigh"),
    r"gpt-(6-astra|6\.1-sol|6\.[23])": ("low", "medium", "high", "xhigh", "max"),
    r"gpt-(5\.6|6-|6\.1)": ("none", "low", "medium", "high", "xhigh", "max"),
}


def check_chat(body: Json) -> None:
    model = base_name(body["model"])
    check_ranges(body)
    check_reasoning(body, model, body.get("reasoning_effort"), "reasoning_effort")
    reasons = gpt_version(model) >= (5, 0) or re.match(r"o\d", model)
    if reasons and body.get("max_tokens") is not None:
        raise unsupported_parameter("max_tokens", " Use 'max_completion_tokens' instead.")
    if reasons and body.get("stop") and not re.match(r"o1|o3-mini|gpt-5-chat", model):
        raise unsupported_parameter("stop")
    for name in ("tool_choice", "parallel_tool_calls"):
        if body.get(name) is not None and not body.get("tools"):
            message = f"Invalid value for '{name}': '{name}' is only allowed when 'tools' are specified."
            raise Refusal(message, param=name)


def check_responses(body: Json, items: list[Json]) -> None:
    model = base_name(body["model"])
    check_ranges(body)
    check_reasoning(body, model, effort_of(body), "reasoning.effort")
    for index, item in enumerate(items):
        if is_update(item):
            check_reasoning(body, model, effort_of(item), f"input[{index}].reasoning.effort")


def unsupported_parameter(param: str, advice: str = "") -> Refusal:
    message = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    return Refusal(message, param=param, code="unsupported_parameter")


def check_ranges(body: Json) -> None:
    for name, (kind, lowest, highest) in RANGES.items():
        value = body.get(name)
        if value is None:
            continue
        if not isinstance(value, int | float):
            raise Refusal(f"Invalid type for '{name}': expected a number.", param=name, code="invalid_type")
        if value < lowest:
            problem = f"{kind} below minimum value. Expected a value >= {lowest}, but got {value} instead."
            raise Refusal(f"Invalid '{name}': {problem}", param=name, code=f"{kind}_below_min_value")
        if value > highest:
            problem = f"{kind} above maximum value. Expected a value <= {highest}, but got {value} instead."
            raise Refusal(f"Invalid '{name}': {problem}", param=name, code=f"{kind}_above_max_value")


def efforts_of(model: str) -> tuple[str, ...] | None:
    for pattern, efforts in EFFORTS.items():
        if re.match(pattern, model):
            return efforts
    return None


def check_reasoning(body: Json, model: str, effort: str | None, param: str) -> None:
    efforts = efforts_of(model)
    if efforts is None:
        return
    if effort and not efforts:
        raise unsupported_parameter(param)
    if effort and effort not in efforts:
        *others, last = map(repr, efforts)
        raise Refusal(
            f"Unsupported value: '{effort}' is not supported with the '{model}' model. Supported values are: "
            f"{', '.join(others)}, and {last}.",
            param=param,
            code="unsupported_value",
        )
    always_reasons = efforts and "none" not in efforts
    for name, default in SAMPLING_DEFAULTS.items():
        if always_reasons and body.get(name) not in (None, default):
            raise unsupported_parameter(name)
