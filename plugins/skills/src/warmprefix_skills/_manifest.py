"""The record, in each installed skill's folder, of the files that we wrote there."""

import json
from pathlib import Path

from ._bundles import MAX_BUNDLE_BYTES
from ._errors import SkillError
from ._paths import MANIFEST, read_inside

Manifest = dict[str, list[str]]
"""The digests that each of our files may have: two while an update is under way."""


def read_manifest(folder: Path) -> Manifest | None:
    """None unless the folder is provably ours. The paths are only ever compared with those on disk."""
    if folder.is_symlink():
        return None
    try:
        document = json.loads(read_inside(folder, MANIFEST, MAX_BUNDLE_BYTES))
    except (SkillError, ValueError, RecursionError):
        return None
    match document:
        case {"version": 1, "files": dict(files)} if all(isinstance(digests, list) for digests in files.values()):
            return files
    return None


def dump_manifest(manifest: Manifest) -> bytes:
    return json.dumps({"version": 1, "files": manifest}, indent=1, sort_keys=True).encode()
