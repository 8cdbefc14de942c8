"""Logs for `warmprefix explain`, from conversations and from plain SDK clients."""

from .log import Recorder
from .watching import watch

__all__ = ["Recorder", "watch"]
