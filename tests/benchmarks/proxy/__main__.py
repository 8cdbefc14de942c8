"""What the proxy costs and saves, beside headroom and the litellm proxy. See docs/proxy.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.proxy.command import main

if __name__ == "__main__":
    main()
