"""docs/plugins.md must be enough to write a plugin from."""

import re
import subprocess
import sys

import pytest

from support import ROOT
from warmprefix import Adapter, Request, toolkit

MANUAL = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "names",
    [toolkit.__all__, dir(Adapter), dir(toolkit.SdkAdapter), list(Request.model_fields)],
    ids=["toolkit", "Adapter", "SdkAdapter", "Request"],
)
def test_every_name_is_in_a_table(names):
    listed = re.findall(r"`(\w+)", "\n".join(line for line in MANUAL.splitlines() if line.startswith("|")))
    assert {name for name in names if not name.startswith("_")} <= set(listed)


def test_its_adapter_passes_the_contract_in_a_project_of_its_own(tmp_path):
    blocks = [block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "Acme" in block]
    (tmp_path / "test_acme.py").write_text("\n".join(["from warmprefix import Conversation, hookimpl", *blocks]))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout  # It is 5 if no test is found.
