"""The modes of a flat steel tuning fork, held by its stem. SI units."""

import numpy as np

import pdesolve as ps
from pdesolve import div, nx, ny

outer = ps.Rectangle((0, -0.009), (0.08, 0.009)) | ps.Disk((0, 0), 0.009)
slot = ps.Rectangle((0, -0.005), (0.09, 0.005)) | ps.Disk((0, 0), 0.005)
fork = (outer | ps.Rectangle((-0.03, -0.003), (0, 0.003))) - slot

d = ps.unknown("d", 2)
stress = ps.Elastic(205e9, 0.28, plane="stress").stress(d)
bc = {ps.Eq(ps.x, -0.03): d == 0, ...: stress @ (nx, ny) == 0}
problem = ps.Problem(-div(stress) == ps.eigenvalue * 7850 * d, fork, bc)
modes = ps.eigen(problem, count=4, tol=1e-4)

print("Frequencies in Hz:", np.round(np.sqrt(modes.values) / (2 * np.pi), 1))
modes.plot(deform=d).savefig("tuning_fork.png", dpi=60)
