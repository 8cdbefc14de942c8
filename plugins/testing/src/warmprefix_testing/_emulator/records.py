"""What a test hands to the emulator, and what it reads back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    """One reply of the model. Nothing in it is checked, so it may be as empty or malformed as a real one."""

    text: str = ""
    tool_calls: Sequence[tuple[str, Json | str] | tuple[str, Json | str, str]] = ()
    """Each is `(name, arguments)` or `(name, arguments, id)`. Arguments given as a string are sent as they are.

    Malformed ones become `{}` on Gemini and in Anthropic's unstreamed replies, which can only carry objects.
    """
    thinking: str | None = None
    cut: bool = False
    """Whether the reply stopped at its output limit, in the middle of its last part."""


@dataclass
class Exchange:
    """One request and its response. The token counts hold whether or not the response reports them."""

    api: str
    method: str
    path: str
    headers: dict[str, str] = field(repr=False)
    """Names in lower case."""
    content: bytes = field(repr=False)
    time: float
    """When the request arrived, by the emulator's clock."""
    body: Any = field(default=None, repr=False)
    model: str = ""
    status: int = 200
    response: Any = None
    """Parsed JSON, or an event stream: its text, or on Bedrock its bytes. None until the reply begins."""
    input_tokens: int = 0
    """The whole prompt, read and written tokens included."""
    cached_tokens: int = 0
    written_by_ttl: dict[int, int] = field(default_factory=dict)
    """Billed cache writes: lifetime in seconds to tokens."""
    output_tokens: int = 0
    """Thinking included."""
    new_tokens: int = 0
    """Tokens past the longest prefix shared with any earlier request of this credential and model.

    That is the least that any client could write for these prompts, whatever the markers, lifetimes and minimums.
    """
    effort: str | None = None
    """The effort in force for the reply, on Messages, Responses and Chat Completions. None is the model's default.

    An appended effort acts at once directly after new input on Claude, and otherwise from the next user message.
    """

    @property
    def written_tokens(self) -> int:
        """Billed cache writes of every lifetime."""
        return sum(self.written_by_ttl.values())


@dataclass
class GeminiCache:
    """An explicit cache. Creation bills `tokens` as input; storage runs from `created` to `ended`."""

    name: str
    model: str
    tokens: int
    created: float
    updated: float
    expires: float
    credential: str = field(repr=False)
    body: Json = field(repr=False)
    ended: float | None = None
    """When it expired or was deleted; None while it lives."""
