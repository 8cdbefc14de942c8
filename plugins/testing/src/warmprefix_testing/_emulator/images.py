"""What the bytes of an inline image really are. Each function takes them in base64."""

import base64
import re

SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}
HEAD_CHARACTERS = 64
SHORTEST_TEXT = 32


def head(data: str) -> bytes:
    encoded = data[:HEAD_CHARACTERS]
    return base64.urlsafe_b64decode(encoded + "==")


def true_type(data: str) -> str | None:
    start = head(data)
    for media_type, signature in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return media_type
    return None


def is_text(data: str) -> bool:
    """Whether this is text, such as the error page of a failed download.

    Other bytes of no known format pass for a picture, because tests make up a few in place of one.
    """
    start = head(data)
    return len(start) >= SHORTEST_TEXT and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in start)
