"""What a proxy is started with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from warmprefix import Config

from ._upstreams import Upstream


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `warmprefix serve`."""

    upstreams: Mapping[str, Upstream] = field(default_factory=dict)
    """By name. `anthropic`, `openai` and `gemini` lead to their makers unless they are here."""
    host: str = "127.0.0.1"
    port: int = 0
    """0 takes a free one."""
    optimize: bool = False
    pin_system: bool = False
    """Implies `optimize`."""
    config: Config | None = None
    log: Path | None = None
    bodies: bool = False
    token: str = field(default="", repr=False)
    """What the page and the report ask for. With `bodies`, one is made up if this is empty."""
