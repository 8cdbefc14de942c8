"""What a file really is, and what to send in its place to an API that cannot take it."""

import re

from .._messages import File, is_text_type
from .._text import defuse

_USUAL_NAMES = {"image/jpg": "image/jpeg", "image/apng": "image/png"}
_LONGEST_LABEL = 200
_STARTS_AS_TEXT = re.compile(rb"[\t\r\n -~]{32}")


def media_type_of(file: File) -> str:
    """The file's true media type: APIs refuse an image whose bytes are not of the type stated for it.

    Where the bytes or the stated type say image or PDF, the bytes decide. The stated type stands for text, for a
    URL, and for bytes of no known kind.
    """
    import filetype  # type: ignore[import-untyped]  # Here, since most programs send no file.

    stated = _plain(file.media_type)
    if not file.data or stated.startswith("text/"):
        return stated
    found = _plain(filetype.guess_mime(file.data) or stated)
    return found if _is_image_or_pdf(found) or _is_image_or_pdf(stated) else stated


def is_false_image(file: File) -> bool:
    """Whether it is said to be an image and begins as text, as a failed download's error page does."""
    return file.media_type.lower().startswith("image/") and _STARTS_AS_TEXT.match(file.data or b"") is not None


def file_as_text(file: File) -> str:
    """A text file's content (JSON, XML and the like included), or else one line that says what was left out.

    Neither can pass for a note, and neither is ever blank.
    """
    media_type = media_type_of(file)
    label = " ".join((file.name or file.url or "").split())[:_LONGEST_LABEL]
    described = f"{label} ({media_type})" if label else f"of type {media_type}"

    if file.data is None or not is_text_type(media_type):
        return defuse(f"[The file {described} was left out: this model cannot read it.]")
    try:
        text = file.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return defuse(f"[The file {described} was left out: it is not UTF-8 text.]")
    return defuse(text if text.strip() else f"[The file {described} is empty.]")


def _plain(media_type: str) -> str:
    """Without parameters, capitals or a rarer name for the same format."""
    name = "".join(media_type.partition(";")[0].split()).lower()
    return _USUAL_NAMES.get(name, name)


def _is_image_or_pdf(media_type: str) -> bool:
    return media_type.startswith("image/") or media_type == "application/pdf"
