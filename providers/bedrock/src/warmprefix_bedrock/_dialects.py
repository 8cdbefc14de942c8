"""How each maker's models differ in what they take through Converse."""

from dataclasses import dataclass

from warmprefix.toolkit import ModelProfile


@dataclass(frozen=True)
class Dialect:
    """The defaults are for a model of which nothing is known: plain content, and cache points until it refuses them."""

    media: tuple[str, ...] = ("image", "document")
    media_in_results: tuple[str, ...] = ()
    reads_s3: bool = False
    takes_result_status: bool = False
    takes_prefill: bool = False
    takes_opening_reply: bool = False
    """A history may begin with the assistant."""
    takes_any_parameter_name: bool = True
    illegal_in_ids: str = r"[^a-zA-Z0-9_.:-]"
    least_output_tokens: int = 1

    tool_points: bool = True
    """A cache point may be among the tools, and directly after a call or a result."""
    message_points: bool = True
    tool_choice_leads: bool = False
    """Another `toolChoice` loses the whole prompt, and not only the messages."""


CLAUDE = Dialect(
    media_in_results=("image", "document"),
    takes_result_status=True,
    takes_prefill=True,
    takes_opening_reply=True,
    takes_any_parameter_name=False,
    illegal_in_ids=r"[^a-zA-Z0-9_-]",
)
NOVA = Dialect(
    media=("image", "document", "video"),
    media_in_results=("image",),
    reads_s3=True,
    takes_result_status=True,
    takes_prefill=True,
    tool_points=False,
    tool_choice_leads=True,
)
ERGO = Dialect(tool_points=False, message_points=False)
GPT = Dialect(least_output_tokens=16)

_BY_MAKER = {"anthropic": CLAUDE, "amazon": NOVA, "openai": GPT}


def dialect_of(profile: ModelProfile) -> Dialect:
    if profile.maker == "amazon" and "ergo" in profile.name.lower():
        return ERGO
    return _BY_MAKER.get(profile.maker, Dialect())
