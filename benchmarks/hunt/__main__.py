"""Solve engineers' problems with default settings, and check each against a reference.

    python benchmarks/hunt [FIELD or PROBLEM ...]

Each public function of a field's module is a problem. It returns rows of what was computed, its
value, the reference and the relative error allowed.
"""

import importlib
import inspect
import sys
import time

import numpy as np

import pdesolve as ps

FIELDS = "heat", "electromagnetics", "groundwater", "acoustics", "structures", "flow"


def problems(wanted):
    for field in FIELDS:
        for name, function in vars(importlib.import_module(field)).items():
            is_own = inspect.isfunction(function) and function.__module__ == field
            if is_own and name[0] != "_" and (not wanted or wanted & {field, name}):
                yield f"{field}.{name}", function


def faults(problem):
    try:
        rows = problem()
    except ps.PDESolveError as error:
        return [f"REFUSED: {error}"]
    return [
        f"WRONG: {what} is {value}, not {reference}"
        for what, value, reference, allowed in rows
        if not np.max(abs(value - reference)) <= allowed * np.max(abs(reference))
    ]


def main():
    count = failed = 0
    for name, problem in problems(set(sys.argv[1:])):
        start = time.process_time()
        found = faults(problem)
        print(f"{name:48} {time.process_time() - start:6.2f} s", *found, sep="  ", flush=True)
        count, failed = count + 1, failed + bool(found)
    print(f"{count - failed} of {count} problems agree with their references.")
    return bool(failed or not count)


if __name__ == "__main__":
    sys.exit(main())
