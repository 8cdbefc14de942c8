"""One run: its prompt and its skills."""

from collections.abc import Iterable, Mapping
from os import PathLike

from warmprefix_skills import Bundle, SkillRef, Skills, install_skills

from ._skills import RunSkills
from ._texts import paragraphs


class Run:
    """What one run of a task needs. `Tasks.run` makes it."""

    def __init__(
        self, task: str, context: str, notice: str, resume_failed: bool, skills: RunSkills | None = None
    ) -> None:
        self._task = task
        self._context = context
        self._notice = notice
        self._resume_failed = resume_failed
        self._skills = skills or RunSkills()

    @property
    def prompt(self) -> str:
        """The task, the run's context and, if the resume failed, the continuity notice."""
        parts = [self._task, self._context]
        if self._resume_failed:
            parts.append(self._notice)
        return paragraphs(parts)

    @property
    def skills(self) -> tuple[SkillRef, ...]:
        """The task's own skills, then the permitted ones that its text links to, without repeats."""
        return tuple(dict.fromkeys([*self._skills.own, *self._skills.linked]))

    def report_failed_resume(self) -> str:
        """Put the notice into `prompt`. Returns it for a session that has the old prompt, or "" if that had it."""
        if self._resume_failed:
            return ""
        self._resume_failed = True
        return self._notice

    def resolve_skills(self, *, extra: Iterable[Bundle] = ()) -> Skills:
        """Fetch `skills`, and return the plugin that gives them and the tool that loads them to a conversation.

        Linked skills are active and stay out of the prefix. `extra` bundles are listed beside the task's own.
        """
        listed, linked = self._skills.fetch(extra)
        return Skills(bundles=listed, linked=linked, offer_tool=True)

    def install_skills(
        self,
        workspace: str | PathLike[str],
        cli: str = "",
        *,
        extra: Iterable[Bundle] = (),
        folders: Mapping[str, str] | None = None,
        prune: bool = True,
    ) -> Mapping[str, str]:
        """Fetch `skills`, and write them and the `extra` bundles where a coding CLI looks for skills.

        The rest is as in `warmprefix_skills.install_skills`, but `prune` is on, so that an earlier task's skills do
        not stay. Nothing is written unless every skill could be fetched.
        """
        listed, linked = self._skills.fetch(extra)
        return install_skills([*listed, *linked], workspace, cli, folders=folders, prune=prune)
