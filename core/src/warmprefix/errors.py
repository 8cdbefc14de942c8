"""Errors of our own. An SDK's errors reach the caller unchanged."""

from pydantic import ValidationError


class WarmprefixError(Exception):
    """Base of every error below."""


class ConfigError(WarmprefixError):
    """Bad configuration, tool definition, option, model string or plugin."""


class LayerError(WarmprefixError):
    """A layer is ill-formed, repeated or failed to render."""


class CacheBoundaryError(LayerError):
    """A layer's `cacheable` contradicts its priority."""


class ConversationError(WarmprefixError):
    """The conversation cannot take this input, or this call, now."""


class StorageError(WarmprefixError):
    """A saved conversation or journal cannot be read or written."""


def describe(error: ValidationError, prefix: str = "") -> str:
    """Name each bad key, without echoing values that may be huge or secret."""
    problems = []
    for item in error.errors(include_input=False)[:5]:
        where = (prefix + ".".join(map(str, item["loc"]))).rstrip(".")
        what = "unknown key; remove it or mend its spelling" if item["type"] == "extra_forbidden" else item["msg"]
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)
