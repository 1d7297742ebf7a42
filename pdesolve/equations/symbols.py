"""The coordinates, the outward normal, time and the eigenvalue, as SymPy symbols."""

from functools import lru_cache

import sympy as sp

COORDINATES = x, y, z = sp.symbols("x y z", real=True)
NORMALS = nx, ny, nz = sp.symbols("nx ny nz", real=True)
t, eigenvalue = sp.Symbol("t", real=True), sp.Symbol("eigenvalue")
BY_NAME = {symbol.name: symbol for symbol in (*COORDINATES, *NORMALS, t, eigenvalue)}


@lru_cache(maxsize=8192)
def symbols_in(expression: sp.Basic) -> frozenset[sp.Symbol]:
    """As `free_symbols`, which walks the whole tree each time."""
    if expression.is_Symbol:
        return frozenset([expression])
    return frozenset().union(*map(symbols_in, expression.args))
