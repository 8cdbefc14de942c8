"""What many workers cost and save, on real servers. See docs/benchmarks.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.workers.command import main

if __name__ == "__main__":
    main()
