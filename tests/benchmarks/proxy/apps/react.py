"""A dspy ReAct agent, which knows nothing of caching or of warmprefix.

python react.py MODEL TASK
"""

import sys
from pathlib import Path

import dspy


def read(path: str) -> str:
    """Read a file of the repository."""
    return Path(path).read_text()


if __name__ == "__main__":
    model, task = sys.argv[1:]
    dspy.configure(lm=dspy.LM(model, cache=False))
    agent = dspy.ReAct(dspy.Signature("task -> answer", read("RULES.md")), tools=[read])
    print(agent(task=task).answer)
