import json
import subprocess
import sys

from typer.testing import CliRunner

from support import ROOT
from warmprefix_cli.main import app


def test_explain_finds_its_three_mistakes(tmp_path):
    log = tmp_path / "requests.jsonl"
    subprocess.run([sys.executable, ROOT / "docs/examples/leaky_loop.py", log], check=True)
    report = json.loads(CliRunner().invoke(app, ["explain", str(log), "--json"]).stdout)
    assert [(found["request"], found["cause"], found["index"]) for found in report["breaks"]] == [
        (4, "tools_reordered", 0),
        (9, "system_changed", 0),
        (13, "history_rewritten", 6),
    ]
