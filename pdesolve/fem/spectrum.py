"""`ps.fem.eigen`: eigenvalues by ARPACK, with shift and invert."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Complex
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, eigh, orth
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, splu

from pdesolve.arrays import Array
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.features.checks import checked_count
from pdesolve.fem.api import Meshing
from pdesolve.fem.constraints import Constraints
from pdesolve.fem.mesh import Mesh
from pdesolve.fem.residual import Residual
from pdesolve.fem.sizing import Sizing, expected_unknowns
from pdesolve.fem.solution import FEMModes, FEMSolution
from pdesolve.fem.tangent import Tangent


def eigen(
    problem: Problem,
    count: int = 10,
    near: complex | None = None,
    *,
    order: int = 2,
    size: float | None = None,
) -> FEMModes:
    """The `count` lowest eigenvalues, or those nearest to `near`. There is no estimate of errors.

    order, size: as for `solve`.
    """
    return Spectrum(problem, order, count, near).solve_at(size)


def pencil(residual: Residual) -> tuple[list[sparse.csr_array], float] | None:
    """The Jacobian's factors of 1, λ and perhaps λ², or None if it is no such polynomial.

    With them comes the size of λ at which they balance, where their differences keep most digits.
    """
    model, zero = residual.model, np.zeros(residual.mixed.count, residual.mixed.dtype)

    def at(value: float) -> sparse.csr_array:
        model.move_to(model.time, value)
        return residual.jacobian(zero)

    def norm(matrix: sparse.csr_array) -> float:
        return float(abs(matrix.data).sum())

    constant, top = at(0.0), 1.0
    for _ in range(12):
        share = norm((above := at(top)) - constant) / (norm(constant) or np.nan)
        if not np.isfinite(share):
            return None
        if 0.03 < share < 30:
            break
        top /= max(share, 1e-16) ** 0.75
    else:
        return None
    below, further = at(-top), at(2 * top)
    if not norm(further - 3 * above + 3 * constant - below) < 1e-10 * norm(further):
        return None
    first, second = (above - below) / 2, (above + below) / 2 - constant
    terms = [constant, first / top, second / top**2]
    return terms[: 2 + (norm(second) > 1e-11 * norm(constant))], top


class Spectrum(Meshing):
    def __init__(self, problem: Problem, order: int, count: int = 10, near: Any = None) -> None:
        check_kind(problem, "eigen")
        if near is not None and not (isinstance(near, Complex) and np.isfinite(complex(near))):
            raise InputError(f"near is a finite number; got {near!r}.")
        if not problem.is_linear:
            raise InputError("An eigenproblem must be linear in its unknowns. Linearise it.")
        self._count = checked_count("count", count)
        self._near: Any = None if near is None else np.real_if_close(complex(near), 1.1).item()
        super().__init__(problem, order)

    def default_size(self) -> float:
        """Such that a mesh three times as coarse still has five unknowns for each value."""
        size = super().default_size()
        coarse = expected_unknowns(self.statement, self._order, 3 * size / self._frame.scale)
        return size * min(1, coarse / (5 * self._count)) ** (1 / self.statement.dim)

    def solve(self, mesh: Mesh, sizing: Sizing) -> FEMModes:
        mixed, size = self._mixed(mesh), sizing.size * self._frame.scale
        mixed.dtype = complex if np.iscomplexobj(self._near) else mixed.dtype
        model, residual = mixed.model, Residual(mixed)
        terms, top = _checked_pencil(residual)
        # Where only the eigenvalue's square occurs, the problem is linear in that.
        power = 2 if len(terms) == 3 and not terms[1].count_nonzero() else 1
        terms, near = terms[::power], None if self._near is None else self._near**power
        # About the distance between the lowest values, by Weyl's law.
        unit = top**power / mixed.count ** (2 / model.dim / (len(terms) - 1))
        shift = _below(residual, terms, unit) if near is None else near + 1e-3 * unit
        values, vectors = _nearest(residual, terms, shift, unit, self._count)
        if len(terms) == 2:
            values, vectors = _self_adjoint(terms, values, vectors, model)
        is_lowest = near is None and shift < 0
        keys = values.real if is_lowest else abs(values - (shift if near is None else near))
        chosen, is_zero = np.argsort(keys, kind="stable")[: self._count], abs(values) < 1e-6 * unit
        floors = is_zero * min(abs(values[~is_zero]), default=unit) ** (1 / power)
        if (abs(values.imag) <= 1e-11 * abs(values).clip(unit))[chosen].all():
            values = values.real
            vectors = vectors if model.is_complex else vectors.real + vectors.imag
        values = (np.emath.sqrt(values * ~is_zero) if power == 2 else values)[chosen]
        rising = np.lexsort([values.real, values.imag, values.real.astype(np.float32)])
        states = vectors.T[chosen[rising]]
        states /= np.sign(states[range(len(states)), abs(states).argmax(axis=1), None])
        members = [FEMSolution(self._problem, model, mixed, each, size) for each in states]
        return FEMModes(members, values[rising], floors[chosen[rising]])


def _checked_pencil(residual: Residual) -> tuple[list[sparse.csr_array], float]:
    with np.errstate(all="ignore"):
        found = pencil(residual)
    if found is None or "eigenvalue" in residual.held_inputs:
        raise InputError(
            "The FEM baseline needs finite coefficients, and ps.eigenvalue to the first or second "
            "power. It must not multiply the highest derivatives of an equation or a condition."
        )
    zero = np.zeros(residual.mixed.count, residual.mixed.dtype)
    data = abs(residual(zero)) / abs(found[0][0]).max() + abs(Constraints(residual, zero).lift)
    if not data.max() < 1e-25:  # Formulas see 1e-30 in place of zero.
        raise InputError("An eigenproblem has no sources and no data. Set them to zero.")
    return found


def _below(residual: Residual, terms: Sequence[sparse.csr_array], unit: float) -> float:
    """A negative shift under all real parts, or a small positive one if they have no such bound.

    It is under them if the matrix's Hermitian part is definite, which its pivots tell.
    """
    zero = np.zeros(residual.mixed.count, residual.mixed.dtype)
    trial, _, nodes = Constraints(residual, zero).bases()
    trial = trial[:, nodes >= 0]
    stiffness, slope = (trial.conj().T @ each @ trial for each in terms[:2])
    weights = -slope.diagonal()
    if len(terms) == 2 and weights.real.sum() > (1 - 1e-9) * abs(weights).sum() and trial.shape[1]:
        for shift in -unit * 4.0 ** np.arange(12):
            matrix = stiffness + shift * slope
            matrix = sparse.csc_array(matrix + matrix.conj().T)
            with suppress(RuntimeError):
                factors = splu(matrix, "MMD_AT_PLUS_A", 0, relax=1, options={"SymmetricMode": True})
                if (factors.U.diagonal().real > 0).all():
                    return shift
    return 1e-3 * unit


def _nearest(
    residual: Residual, terms: Sequence[sparse.csr_array], shift: complex, unit: float, count: int
) -> tuple[Array, Array]:
    """At least `count` pairs. A quadratic problem has the unknowns x and (λ - shift) x / unit.

    ARPACK finds the copies of a multiple value through rounding alone, so it is asked for spare
    values and for all digits.
    """
    degree, zero = len(terms) - 1, np.zeros(residual.mixed.count, residual.mixed.dtype)
    shifted = sum(each * shift**power for power, each in enumerate(terms))
    tangent = Tangent(residual, zero, jacobian=shifted)
    slope = terms[1] + 2 * shift * terms[2] if degree == 2 else terms[1]

    def inverse(vector: Array) -> Array:
        state, scaled = np.split(vector, [len(zero)])
        load = slope @ state + (unit * (terms[2] @ scaled) if degree == 2 else 0)
        return np.hstack([unit * tangent.step(zero, load, zero)[0], state][:degree])

    size, wanted = degree * len(zero), count + 6 + count // 5
    too_coarse = InputError(f"This mesh is too coarse for {count} values. Choose a smaller size.")
    if (wanted := min(wanted, size - 2)) < count or tangent.held.is_held.all():
        raise too_coarse
    start = inverse(np.random.default_rng(0).standard_normal(size).astype(zero.dtype))
    operator = LinearOperator((size, size), inverse, dtype=zero.dtype)
    try:
        inverses, vectors = eigs(operator, wanted, v0=start, maxiter=300)
    except ArpackError:
        raise ConvergenceError("ARPACK does not converge. Give a near= among the values.") from None
    is_finite = abs(inverses) > 1e-11 * abs(inverses).max()
    if is_finite.sum() < count:
        raise too_coarse
    return shift + unit / inverses[is_finite], vectors[: len(zero), is_finite]


def _self_adjoint(
    terms: Sequence[sparse.csr_array], values: Array, vectors: Array, model: Model
) -> tuple[Array, Array]:
    """Real values and orthonormal vectors (Rayleigh and Ritz), if the problem allows them."""
    basis = orth(vectors if model.is_complex else np.hstack([vectors.real, vectors.imag]), 1e-8)
    stiffness, slope = (basis.conj().T @ (each @ basis) for each in terms)
    if all(abs(a - a.conj().T).max() <= 1e-8 * abs(a).max() for a in (stiffness, slope)):
        with suppress(LinAlgError):
            sign = np.sign(slope[0, 0].real)
            found, mixes = eigh(-sign * stiffness, sign * slope)
            # The weak form is that of the equation divided by this factor.
            form = model.forms[0]
            factor = form.factors[int(np.argmax(model.halves))]
            is_scaled = factor.is_number and "eigenvalue" in form.rows.slopes.program.inputs
            return found, basis @ mixes / (abs(complex(factor)) ** 0.5 if is_scaled else 1)
    return values, vectors
