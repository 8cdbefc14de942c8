"""The Anthropic, OpenAI, Gemini and Bedrock APIs with their prompt caches, emulated from request bytes alone."""

from .emulator import Emulator
from .records import Exchange, GeminiCache, Turn

__all__ = ["Emulator", "Exchange", "GeminiCache", "Turn"]
