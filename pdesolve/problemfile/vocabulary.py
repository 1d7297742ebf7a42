"""The only names that a problem file can use, besides its own parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

import pdesolve
from pdesolve.equations import conditions, language
from pdesolve.equations.contacts import contact
from pdesolve.equations.elastic import Elastic
from pdesolve.equations.expression import Embedded, Expression, as_expression
from pdesolve.equations.program import Program, number
from pdesolve.equations.symbols import COORDINATES, NORMALS, eigenvalue, t
from pdesolve.equations.tables import table
from pdesolve.errors import InputError

VARIABLES: dict[str, Any] = {**{s.name: s for s in (*COORDINATES, *NORMALS)}, "u": language.u}
# A file may give these names another meaning.
CONSTANTS: dict[str, Any] = {"pi": sp.pi, "π": sp.pi, "E": sp.E, "I": sp.I}
CONSTANTS |= {"t": t, "eigenvalue": eigenvalue}
METHODS = ("translated", "scaled", "rotated")
MATERIAL_ORDERS = {"strain": 1, "stress": 1, "von_mises": 2}  # They grow as such derivatives do.
# Files older than these may have such a table.
UNRESERVED = ("Interval", "Segment", "contact", "Elastic", "eye", "trace")
DERIVATIVE_ORDERS = {"grad": 1, "div": 1, "dn": 1, "laplacian": 2}

_ELEMENTARY = (
    "exp log sqrt sin cos tan cot sec csc asin acos atan atan2 sinh cosh tanh coth sech "
    "asinh acosh atanh sinc Abs sign floor ceiling Mod Min Max Heaviside re im arg conjugate "
    "SingularityFunction"
)
_SPECIAL = "besselj bessely besseli besselk hankel1 hankel2 airyai airybi erf erfc gamma"
_ALIASES = {
    "ln": "log",
    "abs": "Abs",
    "min": "Min",
    "max": "Max",
    "ceil": "ceiling",
    "conj": "conjugate",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
}
_GEOMETRY = (
    "Interval Rectangle Disk Ellipse Polygon Curve Segment Box Ball Cylinder extrude revolve face "
    "section outline"
)


def is_mathematical(value: Any) -> bool:
    """Whether SymPy may be given `value`. It would parse a string, and its parser runs Python."""
    if isinstance(value, tuple):
        return all(map(is_mathematical, value))
    return isinstance(value, sp.Basic | Expression | bool)


def _special(function: Any, *arguments: Any) -> Any:
    """SciPy evaluates constants: SymPy can take minutes over a large order or argument."""
    if not all(getattr(each, "is_number", False) for each in arguments):
        return function(*arguments)
    symbols = sp.symbols(f"a:{len(arguments)}")
    program = Program([function(*symbols)])
    given = {symbol.name: np.array([number(each)]) for symbol, each in zip(symbols, arguments)}
    with np.errstate(all="ignore"):
        return sp.sympify(program([given[name] for name in program.inputs])[0][0].item())


def _shape(name: str, /, *arguments: Any, **options: Any) -> Any:
    formulas = [*arguments[:3], *(value for key, value in options.items() if key != "name")]
    if name == "Curve" and not all(map(is_mathematical, formulas)):
        raise InputError("Write a curve without quotes: Curve(cos(t), sin(t), (t, 0, 2*pi)).")
    return getattr(pdesolve, name)(*arguments, **options)


def _modulus(value: Any) -> Any:
    return abs(as_expression(value)) if isinstance(value, Expression | tuple) else sp.Abs(value)


def _eye(size: Any) -> Expression:
    return language.eye(int(size) if isinstance(size, sp.Integer) else size)


def _elastic(modulus: Any = None, poisson: Any = None, plane: Any = None) -> Elastic:
    if not all(isinstance(each, sp.Expr | Expression) for each in (modulus, poisson)):
        raise InputError(
            "Elastic takes Young's modulus and Poisson's ratio: Elastic(2e11, 0.3, plane='stress')."
        )
    return Elastic(modulus, poisson, plane)


def _cube_root(value: Any) -> Any:
    """The real root of a real number. SymPy's `cbrt` of a negative one is complex."""
    value = sp.sympify(value)
    parts = sp.preorder_traversal(value)
    if value.has(Embedded, sp.hankel1, sp.hankel2) or any(
        each.is_number and not each.is_real for each in parts
    ):
        negative = sp.Eq(sp.im(value), 0) & (sp.re(value) < 0)
    else:
        negative = value < 0
    return sp.Piecewise((-sp.cbrt(-value), negative), (sp.cbrt(value), True))


def _piecewise(pieces: Any) -> Expression:
    """Region numbers arrive as SymPy integers."""
    if isinstance(pieces, dict):
        pieces = {int(k) if isinstance(k, sp.Integer) else k: v for k, v in pieces.items()}
    return language.piecewise(pieces)


MATHEMATICS: dict[str, Callable[..., Any]] = {
    **{name: getattr(sp, name) for name in _ELEMENTARY.split()},
    **{name: functools.partial(_special, getattr(sp, name)) for name in _SPECIAL.split()},
    "Abs": _modulus,
    "cbrt": _cube_root,
    "factorial": lambda value: _special(sp.gamma, value + 1),
}
MATHEMATICS |= {alias: MATHEMATICS[name] for alias, name in _ALIASES.items()}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **MATHEMATICS,
    **{
        name: getattr(language, name) for name in (*DERIVATIVE_ORDERS, "diff", "dot", "delta", "Eq")
    },
    **{name: getattr(conditions, name) for name in ("periodic", "floating", "outgoing")},
    **{name: functools.partial(_shape, name) for name in _GEOMETRY.split()},
    "contact": contact,
    "Elastic": _elastic,
    "eye": _eye,
    "trace": language.trace,
    "piecewise": _piecewise,
    "table": table,
    "Piecewise": sp.Piecewise,
}


def _revolved_laplacian(value: Any) -> Expression:
    """`laplacian` would work out that of a formula at once, in Cartesian coordinates."""
    return language.div(language.grad(value))


def replacements(axisymmetric: bool) -> dict[str, Callable[..., Any]]:
    """The functions that mean something else in a body of revolution."""
    return {"laplacian": _revolved_laplacian} if axisymmetric else {}
