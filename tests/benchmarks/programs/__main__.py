"""What `optimize` saves on programs' traffic, and what it costs. See docs/benchmarks.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.programs.command import main

if __name__ == "__main__":
    main()
