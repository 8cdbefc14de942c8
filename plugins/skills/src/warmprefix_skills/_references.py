"""References: what a task carries in place of a skill's content."""

import re
import threading
from collections.abc import Callable
from typing import Annotated
from urllib.parse import unquote
from weakref import WeakValueDictionary

from cachetools import LRUCache, cached
from pydantic import BaseModel, ConfigDict, Field

from ._bundles import HASH_PREFIX, Bundle
from ._errors import SkillError

MAX_COMMENT = 250_000
MAX_LINKS = 100

# Code is matched only to be passed over. A Markdown parser takes many seconds over a comment full of brackets.
_CODE_OR_LINK = re.compile(
    r"""
      ^[ \t>]*+ (?P<fence> `{3,}+ (?![^\n`]*+`) | ~{3,}+ ) .*? (?: ^[ \t>]*+ (?P=fence) | \Z )
    | (?<!`) (?P<ticks> `++ ) (?: (?!\n\r?\n) . ){1,1000}? (?<!`) (?P=ticks) (?!`)
    | (?<![!\\]) \[/ (?: \\. | [^][\\\n] ){1,256}+ \] \( slash://skill/ (?P<id> [^\s()]++ ) \)
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class SkillRef(BaseModel):
    """Names one version of a skill, without its content. Immutable, hashable, and fit to travel as JSON.

    `id` and `source` mean whatever the resolver takes them to mean. `hash` is the bundle's.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    id: Annotated[str, Field(min_length=1)]
    source: str
    hash: Annotated[str, Field(pattern=f"^{HASH_PREFIX}[0-9a-f]{{64}}$")]


class BundleCache:
    """Fetches each reference once, even from many threads, and keeps only bundles that match their hash."""

    def __init__(self, resolver: Callable[[SkillRef], Bundle], *, max_bytes: int = 256 * 2**20) -> None:
        """Past `max_bytes` of files, the bundles that were used least recently are dropped.

        The resolver must bound its own download.
        """
        self._resolver = resolver
        cache: LRUCache[object, Bundle] = LRUCache(max_bytes, getsizeof=_size)
        # The key is the whole reference: knowing a hash gives no access to another source's bundle.
        self._get = cached(cache, lock=threading.Lock())(self._fetch)
        # Plain locks, since an interrupt can leave cachetools' condition waiting for a fetch that nobody makes.
        self._turns: WeakValueDictionary[SkillRef, threading.Lock] = WeakValueDictionary()
        self._turns_lock = threading.Lock()

    def get(self, ref: SkillRef) -> Bundle:
        """The bundle with this hash. Raises SkillError on a mismatch; the resolver's own errors pass through."""
        if not isinstance(ref, SkillRef):
            raise SkillError(f"Expected a SkillRef, not {type(ref).__name__}. Write SkillRef(id=, source=, hash=).")
        with self._turns_lock:
            turn = self._turns.setdefault(ref, threading.Lock())
        with turn:
            return self._get(ref)

    def _fetch(self, ref: SkillRef) -> Bundle:
        bundle = self._resolver(ref)
        if not isinstance(bundle, Bundle):
            raise SkillError(f"The resolver gave a {type(bundle).__name__} for {ref.id!r}. Return a Bundle.")
        if bundle.hash != ref.hash:
            raise SkillError(
                f"The skill {ref.id!r} from {ref.source!r} has the hash {bundle.hash}, not {ref.hash}. "
                "It changed or was damaged: renew the reference, or fix the source."
            )
        return bundle


def _size(bundle: Bundle) -> int:
    return sum(map(len, bundle.files.values()))


def linked_skills(comment: str, lookup: Callable[[str], SkillRef | None]) -> list[SkillRef]:
    """The references for a comment's `[/name](slash://skill/ID)` links, in order and without repeats.

    Links in code, and ids for which `lookup` gives None, are left out. A link's label is ignored. Raises SkillError
    for more than 250,000 characters or 100 linked skills.
    """
    if len(comment) > MAX_COMMENT:
        raise SkillError(f"The comment is longer than {MAX_COMMENT:,} characters. Pass only its beginning.")
    matches = _CODE_OR_LINK.finditer(comment.removeprefix("\ufeff"))
    ids = dict.fromkeys(unquote(match["id"]) for match in matches if match["id"])
    if len(ids) > MAX_LINKS:
        raise SkillError(f"The comment links more than {MAX_LINKS} skills. Link fewer.")
    refs = [lookup(id) for id in ids]
    return [ref for ref in refs if ref]
