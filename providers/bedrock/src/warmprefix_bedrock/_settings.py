"""The configuration's keys for this provider."""

from typing import Literal

from pydantic import BaseModel


class Settings(BaseModel, defer_build=True):
    """The `prompt_cache` keys that begin with `bedrock_`."""

    ttl: Literal["5m", "1h"] | None = None
    """The cache points' lifetime, where the model has both. By default, the shorter that covers the conversation's."""
