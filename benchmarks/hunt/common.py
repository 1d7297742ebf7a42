"""References that share no code with pdesolve, and its command line."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import integrate, optimize, sparse

SECONDS = 40
DAY = 86400.0
YEAR = 365.25 * DAY


def roots(function, low, high, count=4000):
    grid = np.linspace(low, high, count)
    changes = np.flatnonzero(np.diff(np.sign(function(grid))))
    return [optimize.brentq(function, grid[i], grid[i + 1], xtol=1e-15 * high) for i in changes]


def lines(rate, start, times):
    """(times, nodes): the method of lines, where each node sees only its neighbours."""
    pattern = sparse.diags([1.0, 1.0, 1.0], [-1, 0, 1], (len(start),) * 2)
    options = {"t_eval": times, "rtol": 1e-8, "atol": 1e-8, "jac_sparsity": pattern}
    return integrate.solve_ivp(rate, (0, times[-1]), start, "BDF", **options).y.T


def similar(conductivity, capacity, wall, far, reach):
    """T and k T' of s = x / sqrt(t), in a half space whose wall is held from t = 0."""

    def shot(flux):
        def slopes(s, state):
            slope = state[1] / conductivity(state[0])
            return slope, -s / 2 * capacity(state[0]) * slope

        options = {"rtol": 1e-10, "atol": 1e-10, "dense_output": True, "max_step": reach / 500}
        return integrate.solve_ivp(slopes, (0, reach), (wall, flux), **options).sol

    typical = conductivity(wall) * (far - wall) / reach
    return shot(optimize.brentq(lambda q: shot(q)(reach)[0] - far, typical / 10, typical * 300))


def inverted(transform, time, count=24):
    """The inverse of a Laplace transform, on Talbot's contour."""
    angles, r = np.pi * np.arange(1, count) / count, 0.4 * count / time
    cot = 1 / np.tan(angles)
    s = np.r_[r, r * angles * (cot + 1j)]
    weights = np.r_[0.5, 1 + 1j * (angles + (angles * cot - 1) * cot)]
    return r / count * (np.exp(time * s) * transform(s) * weights).real.sum()


def command(text, *arguments):
    """What the command line prints as JSON for a problem file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.toml").write_text(text)
        words = [sys.executable, "-m", "pdesolve", arguments[0], "case.toml", *arguments[1:]]
        done = subprocess.run([*words, "--json"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)
