"""The heat that an insulating elbow lets out, from a STEP file in millimetres with named faces."""

from pathlib import Path

import pdesolve as ps
from pdesolve import dn, laplacian, u

CONDUCTIVITY, WATER, AIR = 0.04, 70, 20  # W/(m K), °C, °C

elbow = ps.read_domain(Path(__file__).resolve().parents[1] / "geometry" / "elbow.step", unit="m")
problem = ps.Problem(
    laplacian(u) == 0, elbow, bc={"bore": u == WATER, "skin": u == AIR, "ends": dn(u) == 0}
)
solution = ps.solve(problem, tol=1e-2)

loss = CONDUCTIVITY * solution.integrate(dn(u), over="bore")
print(f"The elbow loses {loss:.2f} W.")

solution.plot(z=0, cmap="YlOrRd").savefig("step_elbow.png", dpi=75)
