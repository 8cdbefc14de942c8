"""The file of an installed command, which a program finds in `sys.argv[0]` and may run again."""

import shutil
import sys
import sysconfig
from pathlib import Path

_LAUNCHER = """\
#!{python}
import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    sys.exit(entry_points(group="console_scripts")[{name!a}].load()())
"""


def script_path(command: str, run_folder: str) -> str:
    """`PATH` is not searched, since it may lead to another environment's command of that name."""
    return shutil.which(command, path=sysconfig.get_path("scripts")) or _write_launcher(command, run_folder)


def _write_launcher(command: str, run_folder: str) -> str:
    """For a package that is installed elsewhere, such as on `PYTHONPATH`."""
    path = Path(run_folder, "bin", command)
    path.parent.mkdir()
    path.write_text(_LAUNCHER.format(python=sys.executable, name=command), encoding="utf-8")
    path.chmod(0o700)
    return str(path)
