"""docs/adapters.md must be enough to write an adapter from."""

import subprocess
import sys

from manual import blocks
from support import ROOT


def test_its_adapter_passes_the_contract_in_a_project_of_its_own(tmp_path):
    (tmp_path / "test_acme.py").write_text("\n".join(blocks(ROOT / "docs/adapters.md")))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout  # It is 5 if no test is found.


def test_its_format_is_the_example_packages():
    [shown] = [block for block in blocks(ROOT / "docs/adapters.md") if "class QuillFormat" in block]
    assert (ROOT / "docs/examples/quill-provider/quill_format.py").read_text().endswith(shown.lstrip())
