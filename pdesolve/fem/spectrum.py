"""`ps.fem.eigen`: eigenvalues by ARPACK, with shift and invert."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, eigh, orth
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, splu

from pdesolve.arrays import Array
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.fem.api import Meshing, check_count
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
        if near is not None and not (isinstance(near, Number) and np.isfinite(complex(near))):  # type: ignore[call-overload]
            raise InputError(f"near is a finite number; got {near!r}.")
        if not problem.is_linear:
            raise InputError("An eigenproblem must be linear in its unknowns. Linearise it.")
        self._count, self._near = check_count("count", count), near
        super().__init__(problem, order)

    def default_size(self) -> float:
        """Such that a mesh three times as coarse still has five unknowns for each value."""
        size = super().default_size()
        coarse = expected_unknowns(self.statement, self._order, 3 * size / self._frame.scale)
        return size * min(1, coarse / (5 * self._count)) ** (1 / self.statement.dim)

    def solve(self, mesh: Mesh, sizing: Sizing) -> FEMModes:
        mixed, near = self._mixed(mesh), self._near
        mixed.dtype = complex if np.iscomplexobj(near) else mixed.dtype
        model, residual, zero = mixed.model, Residual(mixed), np.zeros(mixed.count, mixed.dtype)
        with np.errstate(all="ignore"):
            terms, top = self._checked_pencil(residual)
        # About the distance between the lowest values, by Weyl's law.
        unit = top / mixed.count ** (2 / model.dim / (len(terms) - 1))
        shift = _below(residual, terms, unit) if near is None else near - 1e-3 * unit
        model.move_to(0.0, shift)
        values, vectors = _nearest(Tangent(residual, zero), terms, shift, unit, self._count)
        if len(terms) == 2:
            values, vectors = _self_adjoint(terms, values, vectors)
        is_lowest = near is None and shift <= -unit
        keys = values.real if is_lowest else abs(values - (near or 0))
        chosen = np.argsort(keys, kind="stable")[: self._count]
        chosen = chosen[np.lexsort([values[chosen].imag, (values[chosen].real / unit).round(7)])]
        is_zero = abs(values) < 1e-6 * unit
        floors = is_zero * (abs(values[~is_zero]).min() if not is_zero.all() else unit)
        if np.iscomplexobj(values):
            vectors = vectors / abs(vectors).max(axis=0)
        elif len(factors := {f for form in model.forms for f in form.factors}) == 1:
            # The weak form is that of the equation divided by this.
            vectors = vectors / (abs(complex(f)) ** 0.5 if (f := factors.pop()).is_number else 1)
        peaks = vectors[abs(vectors).argmax(axis=0), range(len(values))]
        states, size = (vectors * abs(peaks) / peaks).T[chosen], sizing.size * self._frame.scale
        members = [FEMSolution(self._problem, model, mixed, each, size) for each in states]
        values = values[chosen]
        is_real = (abs(values.imag) <= 1e-11 * abs(values).clip(unit)).all()
        return FEMModes(members, values.real if is_real else values, floors[chosen])

    def _checked_pencil(self, residual: Residual) -> tuple[list[sparse.csr_array], float]:
        found, zero = pencil(residual), np.zeros(residual.mixed.count, residual.mixed.dtype)
        if found is None or "eigenvalue" in residual.held_inputs:
            raise InputError(
                "The FEM baseline needs finite coefficients, and ps.eigenvalue to the first or "
                "second power. It must multiply neither the highest derivatives nor a normal one, "
                "nor stand in a condition on values alone."
            )
        if (
            abs(residual(zero) + Constraints(residual, zero).lift).max()
            > 1e-27
            * max(abs(each).max() * found[1] ** power for power, each in enumerate(found[0]))
            + 1e-27
        ):
            raise InputError("An eigenproblem has no sources and no data. Set them to zero.")
        return found


def _below(residual: Residual, terms: Sequence[sparse.csr_array], unit: float) -> float:
    """A shift of -`unit` or less under all real parts; nearly zero if they have no such bound.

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
    return -1e-3 * unit


def _nearest(
    tangent: Tangent, terms: Sequence[sparse.csr_array], shift: complex, unit: float, count: int
) -> tuple[Array, Array]:
    """At least `count` pairs. A quadratic problem has the unknowns x and (λ - shift) x / unit.

    ARPACK finds the copies of a multiple value through rounding alone, so it is asked for spare
    values and for all digits.
    """
    degree, zero = len(terms) - 1, np.zeros(terms[0].shape[0], tangent.jacobian.dtype)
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
        raise ConvergenceError(
            "ARPACK does not converge. Give a near= among the values.", None, 0.0
        ) from None
    is_finite = abs(inverses) > 1e-11 * abs(inverses).max()
    if is_finite.sum() < count:
        raise too_coarse
    return shift + unit / inverses[is_finite], vectors[: len(zero), is_finite]


def _self_adjoint(
    terms: Sequence[sparse.csr_array], values: Array, vectors: Array
) -> tuple[Array, Array]:
    """Real values and orthonormal vectors (Rayleigh and Ritz), if the problem allows them."""
    is_real = np.isrealobj(terms[0].data)
    basis = orth(np.hstack([vectors.real, vectors.imag]) if is_real else vectors, 1e-8)
    stiffness, slope = (basis.conj().T @ (each @ basis) for each in terms)
    if all(abs(a - a.conj().T).max() <= 1e-8 * abs(a).max() for a in (stiffness, slope)):
        with suppress(LinAlgError):
            sign = np.sign(slope[0, 0].real)
            found, mixes = eigh(-sign * stiffness, sign * slope)
            return found, basis @ mixes
    return values, vectors
