"""Files as Converse's image, document and video blocks."""

import re
from collections import Counter
from collections.abc import Iterator

from warmprefix import File
from warmprefix.toolkit import file_as_text, is_false_image, media_type_of

from ._blocks import Json
from ._dialects import Dialect

# Text files are not here. They go as text, which any model reads and a cache point may follow.
FORMATS = {
    "image/png": ("image", "png"),
    "image/jpeg": ("image", "jpeg"),
    "image/gif": ("image", "gif"),
    "image/webp": ("image", "webp"),
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ("document", "docx"),
    "application/vnd.ms-excel": ("document", "xls"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ("document", "xlsx"),
    "video/x-matroska": ("video", "mkv"),
    "video/quicktime": ("video", "mov"),
    "video/mp4": ("video", "mp4"),
    "video/webm": ("video", "webm"),
    "video/x-flv": ("video", "flv"),
    "video/mpeg": ("video", "mpeg"),
    "video/x-ms-wmv": ("video", "wmv"),
    "video/3gpp": ("video", "three_gp"),
}
_LONGEST_NAME = 180  # The API takes 200 characters, and a number may have to follow.


def encode_file(file: File, dialect: Dialect) -> Json:
    """Its block, or a text block if the model cannot take it as a file."""
    kind, format = FORMATS.get(media_type_of(file), ("", ""))
    source = _source(file, dialect)
    if kind not in dialect.media or source is None or is_false_image(file):
        return {"text": file_as_text(file)}
    if kind == "document":
        return {kind: {"format": format, "name": _document_name(file), "source": source}}
    return {kind: {"format": format, "source": source}}


def _source(file: File, dialect: Dialect) -> Json | None:
    if file.data:
        return {"bytes": file.base64}
    if dialect.reads_s3 and file.url and file.url.startswith("s3://"):
        return {"s3Location": {"uri": file.url}}
    return None


def _document_name(file: File) -> str:
    """A name may not even hold a dot. Parentheses are legal, but are kept for numbering."""
    words = re.findall(r"[a-zA-Z0-9\[\]-]+", file.name or "")
    return " ".join(words)[:_LONGEST_NAME].strip() or "document"


def with_distinct_documents(messages: list[Json]) -> list[Json]:
    """Two documents of one name are refused. Later ones get a number, so earlier messages never change."""
    seen: Counter[str] = Counter()

    def numbered(block: Json) -> Json:
        if "toolResult" in block:
            result = block["toolResult"]
            return {"toolResult": result | {"content": list(map(numbered, result["content"]))}}
        if "document" not in block:
            return block
        name = block["document"]["name"]
        seen[name] += 1
        if seen[name] == 1:
            return block
        return {"document": block["document"] | {"name": f"{name} ({seen[name]})"}}

    distinct = list(messages)
    for index, message in enumerate(messages):
        if any("document" in block for block in _all_blocks(message)):
            content = list(map(numbered, message["content"]))
            if content != message["content"]:
                distinct[index] = message | {"content": content}
    return distinct


def _all_blocks(message: Json) -> Iterator[Json]:
    for block in message["content"]:
        yield block
        if "toolResult" in block:
            yield from block["toolResult"]["content"]
