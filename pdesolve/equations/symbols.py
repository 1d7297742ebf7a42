"""The coordinates, the outward normal, time and the eigenvalue, as SymPy symbols."""

from functools import lru_cache

import sympy as sp

x = sp.Symbol("x", real=True)
"""The first coordinate. In a body of revolution it is the radius."""
y = sp.Symbol("y", real=True)
"""The second coordinate. In a body of revolution it runs along the axis."""
z = sp.Symbol("z", real=True)
"""The third coordinate."""
nx = sp.Symbol("nx", real=True)
"""The x component of the outward unit normal, on a boundary."""
ny = sp.Symbol("ny", real=True)
"""The y component of the outward unit normal, on a boundary."""
nz = sp.Symbol("nz", real=True)
"""The z component of the outward unit normal, on a boundary."""
t = sp.Symbol("t", real=True)
"""The time. A problem that holds it is solved by `evolve`."""
eigenvalue = sp.Symbol("eigenvalue")
"""The unknown number of a problem for `eigen`."""

COORDINATES, NORMALS = (x, y, z), (nx, ny, nz)
BY_NAME = {symbol.name: symbol for symbol in (*COORDINATES, *NORMALS, t, eigenvalue)}


@lru_cache(maxsize=8192)
def symbols_in(expression: sp.Basic) -> frozenset[sp.Symbol]:
    """As `free_symbols`, which walks the whole tree each time."""
    if expression.is_Symbol:
        return frozenset([expression])
    return frozenset().union(*map(symbols_in, expression.args))
