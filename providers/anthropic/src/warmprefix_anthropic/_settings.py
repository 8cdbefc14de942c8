"""The configuration's keys for this provider."""

from typing import Literal

from pydantic import BaseModel, Field


class Settings(BaseModel, defer_build=True):
    """The `prompt_cache` keys that begin with `anthropic_`."""

    ttl: Literal["5m", "1h"] | None = None
    """The markers' lifetime. By default, the shorter one that covers the conversation's."""
    max_markers: int = Field(default=4, ge=0, le=4, strict=True)
    """The most markers in a request. Lower it behind a gateway that adds its own."""
    diagnostics: bool = False
    """Ask the Claude API why a request missed, for `reply.diagnosis`."""
