"""A hot steel bar is carried through air for ten seconds, and then dipped in oil. SI units."""

import pdesolve as ps
from pdesolve import diff, div, dn, grad, t, u

bar = ps.Rectangle((0, 0), (0.02, 0.04))  # The upper half of its section.
k = 20 + 0.008 * u
loss = ps.piecewise({t < 10: 0.8 * 5.67e-8 * (u**4 - 293**4), ...: 1500 * (u - 330)})
bc = {"bottom": dn(u) == 0, ...: k * dn(u) + loss == 0}
problem = ps.Problem(7850 * 620 * diff(u, t) == div(k * grad(u)), bar, bc, axisymmetric=True)
history = ps.evolve(problem, initial=1120, times=[10, 15, 30, 60], tol=1e-3)

for time, core in zip(history.times, history(0, 0)):
    print(f"After {time:2.0f} s the core is at {core:.0f} K.")
history.plot().savefig("quench.png", dpi=60)
