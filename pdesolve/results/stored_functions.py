"""The function on one patch as plain data, and back. docs/formats.md gives the formulas."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.features.activations import ACTIVATIONS
from pdesolve.features.checks import checked_choice, checked_size
from pdesolve.features.ridge import OFFSET_RULES, Network, RidgeFeatures
from pdesolve.results.polynomial import Polynomial, PolynomialPiece
from pdesolve.spaces.field import Field
from pdesolve.spaces.legendre import degrees
from pdesolve.spaces.prescribed import PaperRidges
from pdesolve.spaces.profiles import Family
from pdesolve.spaces.ridges import Ridges
from pdesolve.spaces.singular.fins import LineSources
from pdesolve.spaces.singular.functions import Constant, Functions, PointSources, Powers
from pdesolve.spaces.singular.rings import HIGHEST_ORDER, RingSources
from pdesolve.spaces.singular.vertices import Octants

Record = dict[str, Any]

HIGHEST = 500
"""A bound on degrees and powers, far above the solver's, so that no file asks for endless work."""

_FEATURE_OPTIONS = ("activation", "offsets", "directions", "offset_count", "scale", "margin")


class Move(NamedTuple):
    """From the coordinates of a file to the solver's: factor * stored + shift."""

    factor: float
    shift: Array

    def points(self, stored: Any, *counts: int | None) -> Array:
        return self.factor * checked(stored, *counts, len(self.shift)) + self.shift

    def matrices(self, stored: Any, *counts: int) -> Array:
        """Matrices that act on differences of points."""
        return checked(stored, *counts, len(self.shift), len(self.shift)) / self.factor


def checked(stored: Any, *shape: int | None, kinds: str = "f") -> Array:
    """A finite array of this shape, in which None stands for any length but zero."""
    array = np.asarray(stored)
    fits = array.ndim == len(shape) and all(b in (a, None) for a, b in zip(array.shape, shape))
    if not (fits and array.size and array.dtype.kind in kinds and np.isfinite(array).all()):
        raise ValueError(f"an array of shape {array.shape} is misshapen or not finite")
    return array


def bounded(stored: Any, highest: int = HIGHEST) -> int:
    if not isinstance(stored, int) or not 0 <= stored <= highest:
        raise ValueError(f"{stored!r} is no whole number from 0 to {highest}")
    return stored


def field_record(field: Field) -> Record:
    ridges = field.ridges
    shape: Record
    if isinstance(ridges, PaperRidges):
        shape = {"resolution": ridges.resolution, "radius": ridges.radius}
    else:
        shape = {"stretch": ridges.stretch, "azimuths": ridges.count}
    return {
        "activation": ridges.family.activation,
        "offsets": ridges.family.offsets,
        "center": ridges.center,
        **shape,
        "coefficients": field.networks[..., 0],
        "singular": [{**_singular_record(f), "weights": c[:, 0]} for f, c in field.terms],
    }


def family_from(record: Record) -> Family:
    return Family(
        checked_choice("activation", record["activation"], ACTIVATIONS),
        checked_choice("offsets", record["offsets"], OFFSET_RULES),
    )


def polynomial_record(piece: PolynomialPiece) -> Record:
    center, stretch, degree, _ = piece.polynomial
    return {
        "activation": piece.family.activation,
        "offsets": piece.family.offsets,
        "center": center,
        "stretch": stretch,
        "legendre": piece.polynomial.table().reshape(-1, *[degree + 1] * len(center)),
    }


def polynomial_from(record: Record, move: Move, dtype: type, count: int, degree: int) -> Polynomial:
    """count: how many fields it must have."""
    dim, kinds = len(move.shift), "f" if dtype is float else "fc"
    table = checked(record["legendre"], count, *[degree + 1] * dim, kinds=kinds)
    found: Array = table[:, *degrees(dim, degree)].astype(dtype)
    if not degree or np.count_nonzero(found) != np.count_nonzero(table):
        raise ValueError("a polynomial does not have the degree of its patch")
    center, stretch = move.points(record["center"]), move.matrices(record["stretch"])
    return Polynomial(center, stretch, degree, found if count > 1 else found[0])


def field_from(record: Record, move: Move, dtype: type) -> Field:
    center, kinds = move.points(record["center"]), "f" if dtype is float else "fc"
    family, terms = family_from(record), []
    for term in record["singular"]:
        functions = _singular_from(term, move)
        terms.append((functions, checked(term["weights"], len(functions), kinds=kinds)[:, None]))
    ridges: Ridges | PaperRidges
    if "resolution" in record:
        radius = move.factor * checked_size("radius", record["radius"])
        ridges = PaperRidges(family, bounded(record["resolution"]), center, radius)
        networks = checked(record["coefficients"], len(ridges.unit), kinds=kinds)
    else:
        count, stretch = bounded(record["azimuths"]), move.matrices(record["stretch"])
        networks = checked(record["coefficients"], None, count ** (len(center) - 1), kinds=kinds)
        ridges = Ridges(family, center, stretch, count, bounded(len(networks) - 1))
    return Field(ridges, networks[..., None], terms)


def _singular_record(functions: Functions) -> Record:
    if isinstance(functions, Constant):
        return {"kind": "constant"}
    if isinstance(functions, PointSources):
        return {
            "kind": "monopoles",
            "origins": functions.origins,
            "sizes": functions.sizes,
            "metric": functions.whiten,
            "wave": np.array(functions.wave * 1.0),
            "tilt": functions.tilt,
        }
    if isinstance(functions, RingSources):
        return {"kind": "rings", **vars(functions)}
    if isinstance(functions, Octants):
        return {"kind": "octants", **vars(functions)}
    if isinstance(functions, LineSources):
        return {"kind": "fins", **vars(functions)}
    assert isinstance(functions, Powers)
    names = ("origins", "axes", "cuts", "powers", "deltas", "phases", "series")
    return {"kind": "powers", **{name: getattr(functions, name) for name in names}}


def _singular_from(record: Record, move: Move) -> Functions:
    if record["kind"] in ("rings", "octants", "fins") and len(move.shift) != 3:
        raise ValueError(f"{record['kind']} are functions of three coordinates")
    if record["kind"] == "constant":
        return Constant()
    if record["kind"] == "rings":
        return _rings_from(record, move)
    if record["kind"] == "fins":
        starts = move.points(record["starts"], None, None)
        stops = move.points(record["stops"], *starts.shape[:2])
        return LineSources(
            starts, stops, checked(record["mixing"], len(starts), None, starts.shape[1])
        )
    origins = move.points(record["origins"], None)
    count = len(origins)
    if record["kind"] == "octants":
        return Octants(origins, move.matrices(record["axes"], count), bool(record["jumps"]))
    if record["kind"] == "monopoles":
        sizes, wave = (
            checked(record["sizes"], count, kinds="fc"),
            checked(record["wave"], kinds="fc"),
        )
        if (tilt := record.get("tilt")) is not None:
            tilt = checked(tilt, origins.shape[1]) / move.factor
        return PointSources(origins, sizes, move.matrices(record["metric"]), wave.item(), tilt)
    if record["kind"] != "powers":
        raise ValueError(f"{record['kind']!r} is no kind of singular function")
    powers = checked(record["powers"], count, None, kinds="i")
    bounded(int(abs(powers.astype(float)).max()))
    return Powers(
        origins,
        move.matrices(record["axes"], count),
        None if record["cuts"] is None else checked(record["cuts"], count),
        powers,
        checked(record["deltas"], *powers.shape, kinds="fi"),
        checked(record["phases"], *powers.shape, kinds="fci"),
        checked(record["series"], 2, *powers.shape, None, None, kinds="fc"),
    )


def _rings_from(record: Record, move: Move) -> RingSources:
    rings = checked(record["rings"], 2, None)
    if rings[0].min() <= 0:
        raise ValueError("a ring's radius is not positive")
    origin, axes = move.points(record["origin"]), move.matrices(record["axes"])
    mixing = checked(record["mixing"], None, rings.shape[1])
    return RingSources(origin, axes, rings, mixing, bounded(record["order"], HIGHEST_ORDER))


def network_record(network: Network) -> Record:
    names = ("resolution", "center", "radius", "stretch", *_FEATURE_OPTIONS)
    record = {name: getattr(network.features, name) for name in names}
    return {**record, "coefficients": network.coefficients}


def network_from(record: Record, dim: int, dtype: type) -> Network:
    options = {name: record[name] for name in _FEATURE_OPTIONS}
    features = RidgeFeatures(record["resolution"], np.zeros(dim), record["radius"], **options)
    kinds = "f" if dtype is float else "fc"
    coefficients = checked(record["coefficients"], len(features), kinds=kinds)
    return Network(features.mapped(record["center"], record["stretch"]), coefficients)
