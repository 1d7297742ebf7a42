"""Constraints among the unknowns, and the sparse solve."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg, gmres, splu
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.equations.interface import Floating, Periodic, Statement
from pdesolve.errors import IllPosedError, InputError, PDESolveError
from pdesolve.fem.assembly import System
from pdesolve.fem.mesh import Stated
from pdesolve.fem.space import Space

_SMALLEST_MULTIGRID = 4000
LARGEST_FACTORED_SOLID = 30_000
_SINGULAR = "The finite element matrix is singular: the problem has no unique solution."


class TooLargeError(InputError):
    """The mesh is too fine for the memory or the sparse solver."""


def nodal_values(statement: Statement, space: Space, system: System, imbalance: float) -> Array:
    """The solution at the nodes. `imbalance` is what discretisation may leave of a zero sum."""
    leaders, factors = links(statement, space, system.held)
    free = ~system.held[leaders]
    known = np.where(free, 0, factors * system.values[leaders])
    columns = np.unique(leaders[free], return_inverse=True)[1]
    where = np.flatnonzero(free).astype(np.int32), columns.astype(np.int32)
    shape = space.count, int(columns.max(initial=-1)) + 1
    # The fluxes through periodic sides cancel if the test functions take the inverse factor.
    trial = sparse.csr_array((_narrowed(factors[free]), where), shape)
    test = sparse.csr_array((_narrowed((system.flux_weights / factors)[free]), where), shape).T
    values = known
    if free.any():
        matrix = sparse.csr_array(test @ system.matrix @ trial)
        anchored = system.anchored | (factors != 1) | (abs(system.matrix) @ ~free > 0)
        loose = _loose_bodies(matrix, abs(trial.T) @ anchored > 0)
        pins = [np.where(body, abs(trial.T @ system.volumes), 0).argmax() for body in loose]
        springs = matrix.diagonal() * np.isin(np.arange(shape[1]), pins)
        if loose:
            matrix = matrix + sparse.diags_array(springs)
        inverse = _solver(matrix, space, trial, np.unique(leaders[free]), system.tight @ trial)

        def solve(load: Array, known: Array) -> Array:
            if not statement.contacts and space.dim > 1:
                return inverse(test @ (load - system.matrix @ _narrowed(known)))
            return _corrected(
                inverse,
                lambda x: test @ (load - system.applied(known + trial @ x)) - springs * x,
                np.zeros(shape[1]),
            )

        values = known + trial @ solve(system.load, known)
        for body, pin in zip(loose, np.unique(leaders[free])[pins]):
            members = abs(trial) @ body > 0
            _level(values, members, pin, system, lambda f: trial @ solve(f, 0 * known), imbalance)
    return values if statement.is_complex else values.real


def _narrowed(values: Array) -> Array:
    return values if values.imag.any() else values.real


def links(statement: Stated, space: Space, held: Array) -> tuple[Array, Array]:
    """Each unknown as a factor times a leading one, by floating and periodic conditions."""
    leaders, factors = np.arange(space.count), np.ones(space.count, dtype=complex)
    settled = held.copy()
    for part, condition in enumerate(statement.conditions):
        if isinstance(condition, Floating):
            dofs = space.boundary_dofs(part)
            if settled[dofs].any():
                raise IllPosedError(
                    "A floating boundary touches another one on which u is fixed or floating, so "
                    "the flux between them is unbounded. Separate them."
                )
            leaders[dofs], settled[dofs] = dofs[0], True
    for part, condition in enumerate(statement.conditions):
        if isinstance(condition, Periodic):
            sources, images = _facing(space, part, condition)
            sources, images = sources[~settled[images]], images[~settled[images]]
            leaders[images], factors[images] = sources, condition.factor
            # Where a contact ends on this side, two unknowns have one image, and so are equal.
            twins = leaders[images] != sources
            leaders[sources[twins]], factors[sources[twins]] = leaders[images[twins]], 1
    for _ in range(space.dim + 1):
        leaders, factors = leaders[leaders], factors * factors[leaders]
    return leaders, factors


def _facing(space: Space, part: int, condition: Periodic) -> tuple[Array, Array]:
    """The unknowns of a periodic part and their images, by facets, as two may share a place."""
    sources, images = space.facet_dofs(part), space.facet_dofs(condition.image)
    ours, theirs = space.nodes.T[sources] + condition.shift, space.nodes.T[images]
    nearest = KDTree(ours.mean(axis=1)).query(theirs.mean(axis=1))[1]
    gaps = np.linalg.norm(theirs[:, :, None] - ours[nearest, None], axis=3)
    if gaps.min(axis=2).max() > 1e-7:
        raise PDESolveError("The FEM baseline cannot mesh these periodic sides alike.")
    return sources[nearest[:, None], gaps.argmin(axis=2)].ravel(), images.ravel()


def _loose_bodies(matrix: sparse.csr_array, anchored: Array) -> list[Array]:
    """For each body where nothing anchors u, which unknowns are its own."""
    count, bodies = connected_components(abs(matrix), directed=False)
    return [bodies == body for body in np.flatnonzero(np.bincount(bodies, anchored, count) == 0)]


def _corrected(
    inverse: Callable[[Array], Array], residual: Callable[[Array], Array], values: Array
) -> Array:
    """Iterative refinement, for a matrix that has lost digits which the residual keeps."""
    change = np.inf
    for _ in range(30):
        step = inverse(residual(values))
        values, before, change = values + step, change, abs(step).max()
        if change <= 1e-8 * abs(values).max():
            return values
        if change > before:
            break
    raise TooLargeError(
        "Rounding swamps the finite element equations. Choose a larger size, or model a contact of "
        "such extreme resistance as a perfect one or as a gap."
    )


def _level(
    values: Array,
    members: Array,
    pin: int,
    system: System,
    solve: Callable[[Array], Array],
    imbalance: float,
) -> None:
    """Add to a loose body the source that leaves the spring at `pin` slack, and set its level.

    In open space that source is the flux from infinity. Otherwise it is uniform, and the mean zero.
    """
    rims = [rim for rim in system.rims if rim.mean[members].any()]
    if len(rims) > 1:
        raise InputError("The FEM baseline needs a value of u on a body with two outgoing parts.")
    volumes = system.volumes * members
    load, mean, logarithm = rims[0] if rims else (volumes, volumes / volumes.sum(), 0.0)
    response = solve(load)
    source = -values[pin] / response[pin]
    excess, size = abs(source * volumes.sum()), abs(system.load[members]).sum()
    if not rims and excess > imbalance * size:
        raise IllPosedError(
            "Nothing fixes the level of u, and the sources and boundary fluxes are out of "
            f"balance by {excess / size:.2%} of their size. Make them compatible, fix u on some "
            "part of the boundary or, if they do balance, choose a size that resolves them."
        )
    values[members] += source * response[members]
    values[members] += source * logarithm - mean @ values


def _solver(
    matrix: sparse.csr_array,
    space: Space,
    trial: sparse.csr_array,
    leaders: Array,
    tight: sparse.csr_array,
) -> Callable[[Array], Array]:
    """For complex right-hand sides. A real matrix stays real."""
    if space.dim < 3 or matrix.shape[0] <= _SMALLEST_MULTIGRID:
        return _for_complex(_factored(matrix), matrix)
    added = _as_jumps(tight)
    if added.nnz:
        matrix = matrix + matrix @ added
        matrix = sparse.csr_array(matrix + added.T @ matrix)
    if space.order == 3 and np.isrealobj(matrix.data) and np.isrealobj(trial.data):
        hats = space.hats()
        linear = hats[leaders] @ trial[: hats.shape[1], : np.searchsorted(leaders, hats.shape[1])]
        solve = _for_complex(_two_level(matrix, linear - added @ linear), matrix)
    else:
        solve = _for_complex(_multigrid(matrix), matrix)
    return lambda load: (found := solve(load + added.T @ load)) + added @ found


def _as_jumps(tight: sparse.csr_array) -> sparse.csr_array:
    """Added to the identity, it makes jumps of all but one of the unknowns that `tight` joins.

    Smoothing would stall on them otherwise.
    """
    groups = connected_components(abs(tight.T) @ abs(tight), directed=False)[1]
    firsts = np.unique(groups, return_index=True)[1][groups]
    others = np.flatnonzero(firsts != np.arange(len(groups)))
    where = others.astype(np.int32), firsts[others].astype(np.int32)
    return sparse.csr_array((np.ones(len(others)), where), (len(groups),) * 2)


def _for_complex(
    solve: Callable[[Array], Array], matrix: sparse.csr_array
) -> Callable[[Array], Array]:
    if np.iscomplexobj(matrix.data):
        return lambda load: solve(load + 0j)
    return lambda load: solve(load.real) + 1j * (solve(load.imag) if load.imag.any() else 0)


def _factored(matrix: sparse.csr_array, pivoting: float = 1e-3) -> Callable[[Array], Array]:
    try:
        # Relaxed supernodes can make this ordering ten times slower.
        return splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", pivoting, relax=1, options={"SymmetricMode": True}
        ).solve
    except RuntimeError:
        raise IllPosedError(_SINGULAR) from None


def _two_level(matrix: sparse.csr_array, linear: sparse.csr_array) -> Callable[[Array], Array]:
    """Conjugate gradients, with Gauss-Seidel sweeps around an exact solve in the `linear` elements.

    Multigrid takes over unless the matrix proves symmetric and definite.
    """
    probe = np.cos(np.arange(matrix.shape[0]))
    skew = np.linalg.norm(matrix @ probe - probe @ matrix) / np.linalg.norm(matrix @ probe)
    if skew > 1e-10 or not linear.shape[1]:
        return _multigrid(matrix)
    coarse = sparse.csc_array(linear.T @ (matrix @ linear))
    factors = splu(coarse, "MMD_AT_PLUS_A", 0, relax=1, options={"SymmetricMode": True})
    if np.ptp(np.sign(factors.U.diagonal())):
        return _multigrid(matrix)
    cycle = _cycle(matrix, linear, factors.solve)

    def solve(load: Array) -> Array:
        preconditioner = LinearOperator(matrix.shape, cycle, dtype=float)
        values, stalled = cg(matrix, load, rtol=1e-9, maxiter=1500, M=preconditioner)
        return _multigrid(matrix)(load) if stalled else values

    return solve


def _cycle(
    matrix: sparse.csr_array, linear: sparse.csr_array, coarse: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    from pyamg.relaxation.relaxation import gauss_seidel

    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)

    def cycle(residual: Array) -> Array:
        values = np.zeros_like(residual)
        gauss_seidel(matrix, values, residual, sweep="forward")
        values += linear @ coarse((residual - matrix @ values) @ linear)
        gauss_seidel(matrix, values, residual, sweep="backward")
        return values

    return cycle


def system_solver(
    matrix: sparse.csr_array, count: int, linear: sparse.csr_array | None
) -> Callable[[Array], Array]:
    """For a scaled matrix whose unknowns from `count` on are pressures.

    Given the `linear` elements of a solid, it is GMRES, with a two-level cycle for the others.
    """
    if linear is None or matrix.shape[0] <= _SMALLEST_MULTIGRID or not linear.shape[1]:
        return _regularised(matrix, count)
    main, beside = matrix[:count, :count], matrix[:count, count:]
    cycle = _cycle(main, linear, _factored(sparse.csr_array(linear.T @ (main @ linear))))
    schur = matrix.diagonal()[count:] - (matrix[count:, :count] * beside.T) @ (1 / main.diagonal())
    schur = np.where(schur, schur, 1)
    direct = cache(partial(_regularised, matrix, count))

    def guessed(residual: Array) -> Array:
        pressures = residual[count:] / schur
        return np.append(cycle(residual[:count] - beside @ pressures), pressures)

    def solve(load: Array) -> Array:
        load = load.astype(matrix.dtype)
        operator = LinearOperator(matrix.shape, lambda x: matrix @ guessed(x), dtype=matrix.dtype)
        values = guessed(gmres(operator, load, rtol=1e-9, restart=200, maxiter=3)[0])
        if np.linalg.norm(matrix @ values - load) <= 1e-6 * np.linalg.norm(load):
            return values
        _check_factorable(len(load))
        return direct()(load)

    return solve


def _regularised(matrix: sparse.csr_array, count: int) -> Callable[[Array], Array]:
    """Factors, with a little on the pressures' diagonal to spare pivoting, and refinement."""
    if count == matrix.shape[0]:
        return _factored(matrix)
    signs = (matrix[count:, :count] * matrix[:count, count:].T) @ matrix.diagonal()[:count].conj()
    shifts = np.append(np.zeros(count), -1e-9 * np.sign(signs))
    inverse = _factored(matrix + sparse.diags_array(shifts), 1e-12)
    operator = LinearOperator(matrix.shape, lambda x: matrix @ inverse(x), dtype=matrix.dtype)

    def solve(load: Array) -> Array:
        values = inverse(gmres(operator, load, rtol=1e-7, restart=20, maxiter=1)[0])
        values += inverse(load - matrix @ values)
        if np.linalg.norm(matrix @ values - load) > 1e-6 * np.linalg.norm(load):
            raise IllPosedError(_SINGULAR)
        return values

    return solve


def _check_factorable(count: int) -> None:
    if count > LARGEST_FACTORED_SOLID:
        raise TooLargeError(
            f"Multigrid stalls on these {count:,} unknowns, and they are too many to factor. "
            "Choose a larger size."
        )


def _thinned(matrix: sparse.csr_matrix, constant: Array) -> sparse.csr_matrix:
    """Without the weak entries of a radiation condition's dense block, but equal on `constant`.

    The diagonal of `matrix` has modulus one.
    """
    lengths = np.diff(matrix.indptr)
    dense = lengths > 500
    thin = matrix.copy()
    thin.data[np.repeat(dense, lengths) & dense[thin.indices] & (abs(thin.data) < 3e-3)] = 0
    thin.eliminate_zeros()
    return thin + sparse.diags((matrix @ constant - thin @ constant) / constant)


def _multigrid(matrix: sparse.csr_array) -> Callable[[Array], Array]:
    """GMRES with algebraic multigrid, as factors fill up in 3D; factors where that stalls."""
    import pyamg

    scales = 1 / np.sqrt(abs(matrix.diagonal()))
    scaled = sparse.csr_matrix(matrix * scales * scales[:, None])
    scaled.indices, scaled.indptr = scaled.indices.astype(np.int32), scaled.indptr.astype(np.int32)
    # Small aggregates and a large coarsest level, which must still resolve any waves.
    hierarchy = pyamg.smoothed_aggregation_solver(
        _thinned(scaled, 1 / scales),
        1 / scales[:, None],
        symmetry="symmetric",
        strength=("symmetric", {"theta": 0.08}),
        improve_candidates=None,
        max_coarse=min(matrix.shape[0] // 4, 10_000),
        coarse_solver="splu",
    )

    def solve(load: Array) -> Array:
        wanted, preconditioner = scales * load, hierarchy.aspreconditioner()
        values, _ = gmres(scaled, wanted, rtol=1e-9, restart=150, maxiter=3, M=preconditioner)
        if np.linalg.norm(scaled @ values - wanted) <= 1e-7 * np.linalg.norm(wanted):
            return scales * values
        _check_factorable(len(load))
        return _factored(matrix)(load)

    return solve
