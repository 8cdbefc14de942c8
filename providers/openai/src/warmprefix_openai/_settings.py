"""The configuration's keys for this provider."""

from typing import Literal

from pydantic import BaseModel


class Settings(BaseModel, defer_build=True):
    """The `openai_*` keys of `prompt_cache`."""

    retention: Literal["in_memory", "30m", "12h", "24h"] | None = None
    diagnostics: bool = False
