"""Moving what changes in a system prompt behind the history. Every word that is sent is the request's own, or fixed."""

from .lines import Lines
from .pin import Pin

__all__ = ["Lines", "Pin"]
