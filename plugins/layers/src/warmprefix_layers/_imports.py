"""Following the `@path` imports of a project's rules files."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from warmprefix import LayerError
from warmprefix.toolkit import on_reset

from ._files import read_text, warn_left_out
from ._project import Project

MAX_DEPTH = 10
MAX_MENTIONS = 2_000
MAX_IMPORTED_CHARACTERS = 4_000_000

# The @ begins a word, unlike that of an e-mail address. A space in the path has a backslash before it.
_MENTION = re.compile(r"""(?<![^\s(\[*_"'（：，、。])@((?:\\ |[^\s`\x00-\x1f\x7f-\x9f，。；、（）]){1,1000})""")
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_AFTER_THE_PATH = re.compile(r"#|\]\(")  # A heading's anchor, or a link's target.
_PUNCTUATION = ".,;:!?)]*_\"'：！？"


class Importer:
    """One reading of a project's rules. Each file is imported once, which also ends any cycle.

    An import that cannot be followed is a warning and no error, since a mention may not be meant as an import.
    """

    def __init__(self, project: Project, already_read: Iterable[Path]) -> None:
        self._project = project
        self._seen = {file.resolve() for file in already_read}
        self._mentions_left = MAX_MENTIONS
        self._characters_left = MAX_IMPORTED_CHARACTERS

    def follow(self, file: Path, text: str, depth: int = 1) -> Iterator[tuple[Path, str]]:
        """The real path and text of all that `file` imports, each after its own imports."""
        if "@" not in text:
            return
        folder = file.resolve().parent
        mentions = _mentions(text)
        targets = _files_among(mentions[: max(self._mentions_left, 0)], folder)
        self._project.ask_about(target for target in targets if target not in self._seen)
        for mention in mentions:
            self._mentions_left -= 1
            if self._mentions_left < 0:
                warn_left_out(f"The rest of what {file} imports", f"the rules hold over {MAX_MENTIONS:,} @ mentions.")
                return
            try:
                target = _locate(mention, folder)
                if target is None or target in self._seen:
                    continue
                imported = self._read(target, depth)
            except (LayerError, OSError) as error:
                warn_left_out(f"@{mention} in {file}", f"{error}.")
                continue
            yield from self.follow(target, imported, depth + 1)
            yield target, imported

    def _read(self, target: Path, depth: int) -> str:
        self._project.check_shared(target)
        if depth > MAX_DEPTH:
            raise LayerError(f"imports nest more than {MAX_DEPTH} deep. Import it from higher up")
        self._seen.add(target)
        text = read_text(target)
        if len(text) > self._characters_left:
            raise LayerError(f"the imports hold over {MAX_IMPORTED_CHARACTERS:,} characters. Import less")
        self._characters_left -= len(text)
        return text


def _files_among(mentions: Iterable[str], folder: Path) -> Iterator[Path]:
    for mention in mentions:
        with suppress(LayerError, OSError):  # It is warned of when its turn comes.
            if target := _locate(mention, folder):
                yield target


def _locate(mention: str, folder: Path) -> Path | None:
    """The real path of the file that is meant. None for a mention of something else, such as a person or a package."""
    written = mention.replace("\\ ", " ").replace("\\", "/")
    bare = _AFTER_THE_PATH.split(written)[0].rstrip(_PUNCTUATION)
    for spelling in (written, bare):
        # Unlike Path's methods, these do not raise for an unknown ~user or a name that is too long.
        path = folder / os.path.expanduser(spelling)  # noqa: PTH111
        if os.path.isfile(path):  # noqa: PTH113
            return path.resolve()
    if bare.endswith(".md"):
        raise LayerError("there is no such file. Give its path from the importing file's folder")
    return None


@lru_cache(maxsize=128)
def _mentions(text: str) -> tuple[str, ...]:
    """What follows each @ outside code and HTML comments, in order and without repeats."""
    from markdown_it import MarkdownIt

    # Only the rules that tell code from prose: emphasis would take the underscores out of a path.
    parser = MarkdownIt("zero").enable(["blockquote", "list", "heading", "code", "fence", "backticks"])
    paragraphs = []
    for block in parser.parse(text):
        pieces = [piece.content if piece.type == "text" else "`" for piece in block.children or ()]
        paragraphs.append("".join(pieces))
    prose = _HTML_COMMENT.sub(" ", "\n".join(paragraphs))
    return tuple(dict.fromkeys(_MENTION.findall(prose)))


on_reset(_mentions.cache_clear)
