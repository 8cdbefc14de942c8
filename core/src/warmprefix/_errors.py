"""Errors of our own. An SDK's errors reach the caller unchanged."""

from pydantic import ValidationError

from ._usage import Usage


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


class ReplyError(ConversationError):
    """The provider answered with status 200, but with a failure or something that is no reply. Nothing was kept."""

    def __init__(self, message: str, *, code: str | None = None, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The provider's own word for the failure, if it gave one."""
        self.usage = usage
        """What was billed for a reply that the model failed to finish, if that is known."""


class OutputError(WarmprefixError):
    """A reply is not the structured output that was asked for: a refusal, a cut or a mismatch."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text
        """What the model wrote."""


class ToolError(WarmprefixError):
    """Raise it in a tool, and the model reads the message. Of any other exception it learns only the class."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


class StorageError(WarmprefixError):
    """A saved conversation or journal cannot be read or written."""


class ConflictError(StorageError):
    """Another writer has the journal. Nothing was kept."""


def describe(error: ValidationError, prefix: str = "") -> str:
    """Name each bad key, without echoing values that may be huge or secret."""
    problems = []
    for item in error.errors(include_input=False)[:5]:
        if item["type"] == "default_factory_not_called":
            continue  # It only follows from another problem.
        path = ".".join(map(str, item["loc"]))
        where = (prefix + path).rstrip(".")
        what = item["msg"]
        if item["type"] == "extra_forbidden":
            what = "unknown key; remove it or mend its spelling"
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)
