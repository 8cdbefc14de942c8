"""The bill: what the same agent runs cost with warmprefix and with its peers. See docs/bill.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.bill.command import main

if __name__ == "__main__":
    main()
