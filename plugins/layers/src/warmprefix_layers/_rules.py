"""Which rules files count, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from os.path import expanduser, normpath, realpath
from pathlib import Path

from warmprefix import LayerError

from ._files import read_text, warn_left_out
from ._imports import Importer
from ._project import Project

PathArgument = str | PathLike[str]

RULES_NAMES = ("AGENTS.md", "CLAUDE.md")

# These lines only point to a neighbour that is read anyway.
_NEIGHBOUR_IMPORTS = {start + name for name in RULES_NAMES for start in ("@", "@./")}


@dataclass(frozen=True)
class RulesFile:
    name: str
    """As the prompt shows it. Never absolute, so that checkouts share a prefix."""
    text: str


def read_named(project: Project, path: PathArgument) -> str:
    """The text of a file that the settings name. Where the project supplies it, it is no way out of the project."""
    file = project.folder / expanduser(path)  # noqa: PTH111 - Path.expanduser raises where there is no home.
    plain, real = Path(normpath(file)), Path(realpath(file))
    is_link = real != plain
    if is_link and not str(path).startswith("~") and plain.is_relative_to(project.root):
        try:
            project.check_inside(real)
        except LayerError as error:
            warn_left_out(str(file), f"{error}.")
            return ""
    return read_text(file)


def global_rules(project: Project, paths: Iterable[PathArgument]) -> list[RulesFile]:
    """The user's own rules, each text once."""
    return _distinct(RulesFile(Path(path).name, read_named(project, path)) for path in paths)


def project_rules(project: Project) -> list[RulesFile]:
    """The rules from the project's root down to its working folder, each text once."""
    root = project.root
    files = _project_files(project)
    importer = Importer(project, already_read=files)
    rules = []
    for file in files:
        text = read_text(file)
        # The later rule wins, so a file comes after what it imports.
        for imported, imported_text in importer.follow(file, text):
            rules.append(RulesFile(imported.relative_to(root).as_posix(), imported_text))
        rules.append(RulesFile(file.relative_to(root).as_posix(), text))
    return _distinct(rules)


def _project_files(project: Project) -> list[Path]:
    downwards = [*reversed(project.folder.parents), project.folder]
    candidates = [place / name for place in downwards if place.is_relative_to(project.root) for name in RULES_NAMES]
    files = []
    for file in filter(Path.is_file, candidates):
        target = file.resolve()
        try:
            # A file that is found by its name is meant to be read, even if git ignores it. A link is an import.
            if target not in candidates:
                project.check_shared(target)
        except LayerError as error:
            warn_left_out(str(file), f"{error}.")
        else:
            files.append(file)
    return files


def _distinct(files: Iterable[RulesFile]) -> list[RulesFile]:
    by_text: dict[str, RulesFile] = {}
    for file in files:
        lines = [line for line in file.text.split("\n") if line.rstrip() not in _NEIGHBOUR_IMPORTS]
        text = "\n".join(lines).strip()
        is_link_checked_out_as_text = text in RULES_NAMES
        if text and not is_link_checked_out_as_text:
            by_text.setdefault(text, RulesFile(file.name, text))
    return list(by_text.values())
