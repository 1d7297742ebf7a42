"""PDEs solved to a tolerance, with no mesh and no training.

Names load on first use, so that the command line starts without NumPy or SymPy.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "errors": "PDESolveError InputError IllPosedError ToleranceError ConvergenceError SweepError",
    "features.ridge": "RidgeFeatures Network",
    "paper.fitting": "fit",
    "paper.synthesis": "synthesize",
    "equations.symbols": "x y z nx ny nz t eigenvalue",
    "equations.language": (
        "u unknown Eq laplacian grad div dot diff dn trace eye piecewise gridded delta"
    ),
    "equations.elastic": "Elastic",
    "equations.tables": "table",
    "equations.conditions": "periodic floating outgoing",
    "equations.contacts": "contact",
    "equations.problem": "Problem",
    "problemfile.reader": "read_problem",
    "geometry.domain": "Domain",
    "geometry.solid.shapes": "Box Ball Cylinder",
    "geometry.solid.extrusion": "extrude",
    "geometry.solid.revolution": "revolve",
    "geometry.nearest": "face",
    "geometry.inner": "section outline",
    "geometry.planar.shapes": "Rectangle Disk Ellipse Polygon Curve",
    "geometry.line.domains": "Interval",
    "geometry.planar.slits": "Segment",
    "solver.api": "solve solve_many",
    "solver.spectra.api": "eigen",
    "solver.time.api": "evolve",
    "solver.sweeps.api": "sweep",
    "solver.plain": "assemble",
    "discretisation.layout": "Layout",
    "results.solution": "Solution",
    "results.modes": "Modes",
    "results.history": "History",
    "results.loading": "load",
    "geometry.reading": "read_domain",
    "comparison.api": "compare",
    "fem": "fem",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pdesolve' has no attribute {name!r}")
    module = import_module(f"pdesolve.{_HOMES[name]}")
    globals()[name] = module if name == _HOMES[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
