"""The configuration's keys for this provider."""

from typing import Literal

from pydantic import BaseModel, Field


class Settings(BaseModel, defer_build=True):
    """The `gemini_*` keys of `prompt_cache`."""

    ttl_sec: int = Field(default=600, gt=0, strict=True)
    """How long a managed cache lasts from its creation or last renewal."""
    strategy: Literal["auto", "explicit", "implicit"] = "auto"
    """Whether to use a managed cache where it pays, always, or never."""
