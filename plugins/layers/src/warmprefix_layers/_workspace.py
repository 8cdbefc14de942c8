"""The workspace layer: folder, date and git state."""

import time
from datetime import date

from . import _git
from ._project import Project
from ._texts import Texts, labelled


def describe_workspace(project: Project, texts: Texts, git_timeout: float) -> str:
    """One fact a line."""
    folder_on_one_line = " ".join(str(project.folder).splitlines())
    today = date.fromtimestamp(time.time())
    lines = [labelled(texts.folder, folder_on_one_line), labelled(texts.date, today.isoformat())]
    is_in_repository = _git.repository_root(project.folder) == project.root
    if is_in_repository and (status := _git.status(project.folder, git_timeout)):
        lines += _git_lines(status, texts)
    return "\n".join(line for line in lines if line)


def _git_lines(status: _git.Status, texts: Texts) -> list[str]:
    lines = [labelled(texts.branch, status.branch or texts.detached)]
    # A flag and no count, or nearly every edit would cost a note.
    if status.dirty is None:
        lines.append(texts.status_unknown)
    elif status.dirty:
        lines.append(texts.dirty)
    else:
        lines.append(texts.clean)
    if status.ahead:
        lines.append(labelled(texts.ahead, str(status.ahead)))
    if status.behind:
        lines.append(labelled(texts.behind, str(status.behind)))
    return lines
