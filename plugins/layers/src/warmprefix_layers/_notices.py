"""One-off messages. They are queued in the conversation, as a layer would repeat them or announce their end."""

from warmprefix import Conversation, quote

from ._texts import Texts, headed

_DEFAULT = Texts()


def remind(chat: Conversation, text: str, *, texts: Texts = _DEFAULT) -> None:
    """Send your own words once, with the next request that succeeds. Blank text sends nothing."""
    if text.strip():
        chat.note(headed(texts.reminder, text))


def notify(chat: Conversation, hook: str, output: str, *, texts: Texts = _DEFAULT) -> None:
    """Send a hook's output once, quoted as data. Blank output sends nothing."""
    if output.strip():
        chat.note(headed(texts.hook, quote(output, source=hook)), reason="verify")
