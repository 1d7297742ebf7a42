"""A finite element baseline on scikit-fem.

It shares the problem and the geometry with the least-squares solver, and none of its numerics.
"""

from pdesolve.fem.adaptive import refinements
from pdesolve.fem.algebra import TooLargeError
from pdesolve.fem.api import highest_order, solve
from pdesolve.fem.convergence import converge
from pdesolve.fem.solid import require_mesher
from pdesolve.fem.solution import FEMHistory, FEMModes, FEMSolution
from pdesolve.fem.spectrum import eigen
from pdesolve.fem.stepping import evolve

__all__ = [
    "FEMHistory",
    "FEMModes",
    "FEMSolution",
    "TooLargeError",
    "converge",
    "eigen",
    "evolve",
    "highest_order",
    "refinements",
    "require_mesher",
    "solve",
]
