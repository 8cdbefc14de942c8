"""The images, sound and documents that OpenAI refuses."""

import re
from urllib.parse import urlsplit

from . import images
from .openai_common import gpt_version, require_one_of
from .records import Json
from .refusal import Refusal

CHAT_PARTS = ("text", "image_url", "input_audio", "refusal", "audio", "file")
DATA_URL = r"data:(?P<type>[^;,]*)[^,]*,?"
NOT_DOCUMENTS = r"(audio|video)/.*|application/(zip|gzip|x-tar)"
NOT_DOCUMENT_ENDINGS = (".mp3", ".wav", ".ogg", ".flac", ".m4a", ".aac", ".mp4", ".mov", ".webm", ".avi", ".zip")


def check_chat_part(part: Json, role: str, model: str, path: str, number: int) -> None:
    """`path` is that of the message, and `number` the part's place in it."""
    kind = part["type"]
    require_one_of(kind, CHAT_PARTS, f"{path}.content[{number}].type")
    if kind == "image_url":
        if role != "user":
            raise Refusal(
                f"Invalid '{path}'. Image URLs are only allowed for messages with role 'user', but this message "
                f"with role '{role}' contains an image URL.",
                param=path,
            )
        check_image(part["image_url"]["url"])
    elif kind == "file":
        check_document(part["file"], f"{path}.content[{number}].file")
    elif kind == "input_audio" and not may_hear(model):
        message = f"Invalid '{path}'. Content blocks are expected to be either text or image_url type."
        raise Refusal(message, param=path, code="invalid_value")


def may_hear(model: str) -> bool:
    return "audio" in model or gpt_version(model) >= (6, 3)


def check_responses_part(part: Json, path: str) -> None:
    if part["type"] == "input_image":
        check_image(part.get("image_url") or "")
    elif part["type"] == "input_file":
        check_document(part, path)


def check_image(url: str) -> None:
    inline = re.match(DATA_URL, url)
    if not inline:
        return
    if inline["type"] not in images.SIGNATURES or images.is_text(url[inline.end() :]):
        raise Refusal(
            "You uploaded an unsupported image. Please make sure your image has of one the following formats: "
            "['png', 'jpeg', 'gif', 'webp'].",
            code="invalid_image_format",
        )


def check_document(file: Json, path: str) -> None:
    inline = re.match(DATA_URL, file.get("file_data") or "")
    if inline and re.fullmatch(NOT_DOCUMENTS, inline["type"]):
        raise Refusal(
            f"Invalid file data: '{path}.file_data'. Expected a base64-encoded data URL with a valid file MIME type "
            f"(e.g. 'data:text/plain;base64,SGVsbG8sIFdvcmxkIQ=='), but got unsupported MIME type '{inline['type']}'.",
            param=f"{path}.file_data",
            code="invalid_value",
        )
    # The emulator fetches nothing, so a link's ending stands for its content.
    link = urlsplit(file.get("file_url") or "")
    if link.path.lower().endswith(NOT_DOCUMENT_ENDINGS):
        message = "The file type you uploaded is not supported. Please try again with a pdf"
        raise Refusal(message, param="input", code="unsupported_file")
