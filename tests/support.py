"""Paths and small builders shared by the tests."""

from pathlib import Path

ROOT = Path(__file__).parent.parent

# Third-party recordings are not part of the repository; tests that need them skip without them.
SHARED_DATA = ROOT.parent / "shared" / "data"
TRACES = sorted((SHARED_DATA / "traces").glob("*.json"))
RECORDED = sorted((SHARED_DATA / "recorded").glob("*.json"))
