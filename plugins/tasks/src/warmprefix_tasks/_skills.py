"""Which skills a run has, and fetching them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from warmprefix_skills import Bundle, BundleCache, SkillRef, linked_skills

from ._errors import TaskError
from ._kinds import Chat, Comment, Task

SkillLookup = Callable[[str], SkillRef | None]


@dataclass(frozen=True)
class RunSkills:
    own: tuple[SkillRef, ...] = ()
    linked: tuple[SkillRef, ...] = ()
    cache: BundleCache | None = None

    def linked_names(self) -> list[str]:
        """From the bundles, since a link's label is whatever its writer typed."""
        return list(dict.fromkeys(self._get(ref).skill.name for ref in self.linked))

    def fetch(self, extra: Iterable[Bundle]) -> tuple[list[Bundle], list[Bundle]]:
        """The task's own bundles with `extra`, and the linked ones."""
        listed = [*map(self._get, self.own), *extra]
        linked = [*map(self._get, self.linked)]
        hash_by_name: dict[str, str] = {}
        for bundle in (*listed, *linked):
            name = bundle.skill.name
            if hash_by_name.setdefault(name, bundle.hash) != bundle.hash:
                raise TaskError(f"This run has two different skills named {name!r}. Drop or rename one of them.")
        return listed, linked

    def _get(self, ref: SkillRef) -> Bundle:
        if self.cache is None:
            raise TaskError(f"Nothing can fetch the skill {ref.id!r}. Pass Tasks(skill_cache=BundleCache(resolver)).")
        return self.cache.get(ref)


def permitted_links(task: Task, permitted: SkillLookup | None) -> tuple[SkillRef, ...]:
    """The skills that a person's message links to, among the task's own and those that `permitted` gives."""
    if not (permitted is None or callable(permitted)):
        raise TaskError("permitted_skills is a function from an id to a SkillRef or None. For a dict, pass its .get.")
    if not isinstance(task, Comment | Chat) or "slash://skill/" not in task.text:
        return ()
    if permitted is None and not task.skills:
        return ()
    own = {ref.id: ref for ref in task.skills}

    def lookup(id: str) -> SkillRef | None:
        if id in own or permitted is None:
            return own.get(id)
        return permitted(id)

    return tuple(linked_skills(task.text, lookup))
