"""Runs in a framework's own environment, and does the jobs that arrive as JSON lines."""

import importlib
import json
import logging
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from workload import Workload

import warmprefix_optimize
from warmprefix.toolkit import reset_memory
from warmprefix_optimize import optimize, optimize_all

sys.path.append(str(Path(__file__).resolve().parents[3]))

from benchmarks.bill.peers.worker import isolate

STAND_INS = {
    "plain": lambda client, **_: client,
    "optimize": lambda client, **_: optimize(client),
    "pinned": optimize,
}


class Warnings(logging.Handler):
    """`optimize` fails open, so a warning is the only sign of a fault."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


class Stepper:
    """Lets an agent on another thread go from one tool call to the next."""

    def __init__(self):
        self.may_go = threading.Semaphore(0)
        self.has_stopped = threading.Semaphore(0)
        self.has_ended = False

    def run(self, app):
        self.may_go.acquire()
        try:
            app.turn("Go on.")
        finally:
            self.has_ended = True
            self.has_stopped.release()

    def pause(self):
        self.has_stopped.release()
        self.may_go.acquire()

    def step(self):
        """Gives the process CPU that it took."""
        start = time.process_time()
        if not self.has_ended:
            self.may_go.release()
            self.has_stopped.acquire()
        return time.process_time() - start


class Jobs:
    def __init__(self, framework):
        self.module = importlib.import_module("with_" + framework.replace("-", "_"))
        self.warnings = Warnings()
        self.timed_apps = []
        logging.getLogger("warmprefix").addHandler(self.warnings)

    def model(self, api, name, mode, recipe):
        if recipe:
            names = {}
            with patch.object(warmprefix_optimize, "optimize", STAND_INS[mode]):
                exec(compile(recipe, "docs/frameworks.md", "exec"), names)
            return names["model"]
        if mode != "plain":
            optimize_all(pin_system=mode == "pinned")  # It cannot be undone, so plain runs have to come first.
        return self.module.default_model(api, name)

    def converse(self, api, name, mode, turns, recipe=None, **options):
        """Run the agent once for each of the user's turns."""
        reset_memory()
        workload = Workload(**options)
        app = self.module.App(self.model(api, name, mode, recipe), api, workload)
        for text in turns:
            app.turn(text)
            workload.step += 1

    def time_steps(self, api, recipe, earlier_calls):
        """The CPU of each step, plain and pinned. The two agents take turns, since a busy machine's speed drifts."""
        reset_memory()
        steppers, apps = [Stepper(), Stepper()], []
        for mode, stepper in zip(("plain", "pinned"), steppers, strict=True):
            workload = Workload(result_lines=15, on_tool_call=stepper.pause)
            app = self.module.App(self.model(api, None, mode, recipe), api, workload)
            app.load("Read the old files.", workload.earlier_calls(earlier_calls))
            apps.append(app)
        self.timed_apps += apps  # An async client that is collected after its thread's loop prints a traceback.
        with ThreadPoolExecutor(2) as pool:
            runs = pool.map(Stepper.run, steppers, apps)
            seconds = []
            while not all(stepper.has_ended for stepper in steppers):
                seconds.append([stepper.step() for stepper in steppers])
            list(runs)  # It raises what a thread raised.
        return seconds


def main():
    isolate()
    answers, sys.stdout = sys.stdout, sys.stderr
    jobs = Jobs(sys.argv[1])
    for line in sys.stdin:
        job, arguments = json.loads(line)
        result = getattr(jobs, job)(**arguments)
        print(json.dumps({"result": result, "warnings": jobs.warnings.messages}), file=answers, flush=True)


if __name__ == "__main__":
    main()
