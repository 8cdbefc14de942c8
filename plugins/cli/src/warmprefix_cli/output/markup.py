"""A page that holds all it needs, and in which users' text stays text."""

import html
import re
from pathlib import Path

from ..terminal import without_controls

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
STYLE = Path(__file__).with_name("page.css")
_CODE = re.compile(r"`([^`]+)`|(?<![\w-])(--[a-z][a-z-]+)")


def text(value: object) -> str:
    return html.escape(without_controls(value))


def sentence(words: str) -> str:
    """Flags, and what stands in backticks, are shown as code."""
    return _CODE.sub(lambda match: f"<code>{match[1] or match[2]}</code>", text(words))


def document(title: str, head: str, body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{text(title)}</title>{head}</head>\n<body>{body}</body></html>\n"
    )
