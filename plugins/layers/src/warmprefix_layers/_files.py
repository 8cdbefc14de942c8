"""Reading a memory or rules file, and reporting one that is left out."""

import logging
from functools import lru_cache
from pathlib import Path

from warmprefix import LayerError
from warmprefix.toolkit import on_reset

MAX_FILE_BYTES = 2**20

logger = logging.getLogger("warmprefix")


def read_text(file: Path) -> str:
    """The text of a file, or "" if there is no such file. Raises LayerError for one that cannot be used."""
    if not file.is_file():
        return ""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise LayerError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MiB. Shorten it")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LayerError(f"{file} is not UTF-8 text. Save it as UTF-8") from None
    if "\0" in text:  # UTF-16 without a BOM decodes, to text full of these.
        raise LayerError(f"{file} is not UTF-8 text, or holds a NUL character. Save it as UTF-8, without any")
    return text.strip()


@lru_cache(maxsize=4096)
def warn_left_out(what: str, reason: str) -> None:
    """Warn once, although the files are read at every turn."""
    logger.warning("%s is left out: %s", what, reason)


on_reset(warn_left_out.cache_clear)
