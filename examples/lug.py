"""A steel lug, welded to a wall and pulled down by a pin. Millimetres and newtons."""

import math

import pdesolve as ps
from pdesolve import div, nx, ny

FORCE, RADIUS = 500, 10  # The force is for each millimetre of thickness.

lug = ps.Rectangle((0, -20), (80, 20)) | ps.Disk((80, 0), 20)
lug -= ps.Disk((80, 0), RADIUS, name="pin")

d, steel = ps.unknown("d", 2), ps.Elastic(210e3, 0.3, plane="stress")
traction = steel.stress(d) @ (nx, ny)
pressure = FORCE / (math.pi * RADIUS) * (ny + abs(ny))  # A cosine, on the lower half of the hole.
bc = {"left": d == 0, "pin": traction == (-pressure * nx, -pressure * ny), ...: traction == 0}
problem = ps.Problem(div(steel.stress(d)) == 0, lug, bc)
solution = ps.solve(problem, tol=1e-4)

peak = solution.max(steel.von_mises(d), over="pin")
print(f"The tip drops {-solution[d[1]](100, 0):.4f} mm. The hole's stress reaches {peak:.1f} MPa.")
solution.plot(steel.von_mises(d), deform=d).savefig("lug.png", dpi=75)
