"""Writing into a workspace that other people and processes share."""

import os
import shutil
import uuid
from pathlib import Path

from ._errors import TaskError

MAX_FILE_BYTES = 4 * 2**20
_BEGIN = "<!-- warmprefix-tasks v1: begin -->"
_END = "<!-- warmprefix-tasks v1: end -->"


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, even after a crash. A link at `path` is replaced, not followed."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_section(path: Path, text: str) -> None:
    """Keep `text` between our two marks, and every other byte of the file as it is."""
    # CLAUDE.md is often a link to AGENTS.md, but a cloned repository's link may lead anywhere.
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(os.path.realpath(path.parent)) or target.suffix != path.suffix:
        raise TaskError(f"{path} is a link to another folder or kind of file. Remove the link, or name its target.")
    try:
        old = _read_existing(target, path)
        new = _with_section(old, text, path)
        if new != old:
            write_atomically(target, new.encode())
    except OSError as error:
        raise TaskError(f"Cannot write the brief to {path}: {error.strerror}. Check its folder.") from error


def _read_existing(target: Path, path: Path) -> str:
    if not target.exists():
        return ""
    if not target.is_file() or target.stat().st_size > MAX_FILE_BYTES:
        raise TaskError(f"{path} is not a file of at most {MAX_FILE_BYTES // 2**20} MiB. Name another.")
    try:
        text = target.read_bytes().decode()
    except UnicodeDecodeError:
        raise TaskError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:  # UTF-16 without a BOM. A section in UTF-8 would leave a file that is neither.
        raise TaskError(f"{path} is not UTF-8 text, or holds a NUL character. Save it as UTF-8, without any.")
    return text


def _with_section(old: str, text: str, path: Path) -> str:
    if _BEGIN in text or _END in text:
        raise TaskError("The brief holds its own section marks. Remove them from the instructions and texts.")
    newline = "\r\n" if "\r\n" in old else "\n"
    section = f"{_BEGIN}\n{text}\n{_END}".replace("\n", newline)
    if not old:
        return section + newline
    if _BEGIN not in old and _END not in old:
        gap = newline if old.endswith("\n") else newline * 2
        return old + gap + section + newline

    before, _, rest = old.partition(_BEGIN)
    if old.count(_BEGIN) != 1 or old.count(_END) != 1 or _END not in rest:
        raise TaskError(f"{path} must have {_BEGIN} and then {_END}, once each. Fix or remove those lines.")
    _, _, after = rest.partition(_END)
    return before + section + after
