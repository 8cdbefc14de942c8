"""Files as histories give them: by URL, as a data URL or as bare base64."""

import base64
import mimetypes
import re
from urllib.parse import unquote_to_bytes, urlsplit

from .._messages import File

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.I)
_WEB_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_ANY_BYTES = "application/octet-stream"
# The last is what the endings of a server's scripts give, such as ".php".
_NO_DOCUMENTS = ("image/", _ANY_BYTES, "application/x-")


def image_from_url(url: str) -> File:
    """What a history calls an image is one, however its URL ends."""
    return _file(url, _image_type(url), name=None)


def document_from_url(url: str, name: str | None = None) -> File:
    """A document whose type neither a data URL, its name nor its URL tells is taken for a PDF."""
    guesses = (_type_by_ending(name or ""), _type_by_ending(_path(url)))
    known = (guess for guess in guesses if guess and not guess.startswith(_NO_DOCUMENTS))
    return _file(url, next(known, "application/pdf"), name)


def _image_type(url: str) -> str:
    guess = _type_by_ending(_path(url))
    # A query may have the server convert a rarer format.
    if guess in _WEB_IMAGES or (guess.startswith("image/") and "?" not in url):
        return guess
    return "image/jpeg"


def _is_link(url: str) -> bool:
    return bool(_SCHEME.match(url)) and url[:5].lower() != "data:"


def _path(url: str) -> str:
    return urlsplit(url).path if _is_link(url) else ""


def _type_by_ending(name: str) -> str:
    return mimetypes.guess_type(name)[0] or ""


def _file(url: str, likely_type: str, name: str | None) -> File:
    if _is_link(url):
        return File(media_type=likely_type, url=url, name=name)
    if not _SCHEME.match(url):
        return File(media_type=likely_type, data=_decoded(url), name=name)

    header, _, payload = url.partition(",")
    media_type, *parameters = header.lower().removeprefix("data:").split(";")
    if media_type in ("", _ANY_BYTES):
        media_type = likely_type
    data = unquote_to_bytes(payload)
    if "base64" in parameters:
        data = _decoded(data.decode())
    return File(media_type=media_type, data=data, name=name)


def _decoded(encoded: str) -> bytes:
    """Base64 in either alphabet, with or without its padding and line breaks."""
    standard = "".join(encoded.split()).replace("-", "+").replace("_", "/").rstrip("=")
    try:
        return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
    except ValueError:
        raise ValueError("its file is neither a URL nor whole base64") from None
