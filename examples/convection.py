"""Air in a square cavity with a hot and a cold wall, by Boussinesq's equations without units."""

import pdesolve as ps
from pdesolve import div, dn, dot, grad, laplacian

RAYLEIGH, PRANDTL = 1e4, 0.71

w, p, T = ps.unknown("w", 2), ps.unknown("p"), ps.unknown("T")
stress = PRANDTL * grad(w) - p * ps.eye(2)
equations = [
    grad(w) @ w - div(stress) == (0, RAYLEIGH * PRANDTL * T),
    div(w) == 0,
    dot(w, grad(T)) == laplacian(T),
]
bc = {"left": [w == 0, T == 1], "right": [w == 0, T == 0], ...: [w == 0, dn(T) == 0]}
solution = ps.solve(ps.Problem(equations, ps.Rectangle((0, 0), (1, 1)), bc), tol=1e-4)

nusselt = solution.flux("left", of=T)
print(f"The flow carries {nusselt:.4f} times as much heat as still air would.")
solution.plot(T, streamlines=w, cmap="coolwarm").savefig("convection.png", dpi=75)
