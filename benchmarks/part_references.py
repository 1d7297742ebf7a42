"""Compute the references of the parts with NGSolve, and store them in part_references.npz.

    python benchmarks/part_references.py [NAME ...]

Names may be beginnings. With none, it computes those that are missing or whose part has changed.
The order rises, each time on another mesh, until two resolutions agree: the values to a tenth of
the part's tolerance, and the fluxes to that tolerance. The finer one is stored.
"""

import sys
import time

import ngsolve
import numpy as np
from part_cases import seeded
from part_model import STORE, Reference, Spot, references
from part_ngsolve import Answer
from parts import FINS, PARTS, PITCH, plate_sink

RESOLUTIONS = [  # order, layers, size, curvature
    (3, 2, 0.14, 1.4),
    (4, 2, 0.15, 1.3),
    (5, 3, 0.13, 1.5),
    (6, 3, 0.12, 1.6),
    (7, 3, 0.14, 1.45),
]
MOST_PARTS = 6


def converged(part, fins=None):
    """The Reference, or None if no two resolutions agree. Of a sink's `fins`, one is solved."""
    cell, points, copies = part, part.points(), 1
    if fins:
        cell, points[0], copies = plate_sink(1), points[0] % PITCH, fins
    coarse = None
    spots = any(isinstance(key, Spot) for key in part.bc)  # At their rims u is like r^(1/2).
    for order, layers, *meshing in RESOLUTIONS:
        answer = Answer(cell, order, layers := layers + 2 * spots, *meshing, direct=True)
        method = f"NGSolve {ngsolve.__version__}, order {order}, {layers} layers"
        method += f", {answer.unknowns} unknowns"
        fluxes = (copies * each for each in answer.fluxes())
        fine = Reference(answer.values(points), *fluxes, 0, 0, method, part.fingerprint())
        del answer
        if coarse:
            both = np.where(np.isfinite(coarse.values), fine.values, np.nan)
            doubts = part.error(coarse.values, both), fine.flux_error(coarse.fluxes)
            print(f"  {method}: values moved by {doubts[0]:.1e}, fluxes by {doubts[1]:.1e}")
            if (
                np.isfinite(both).mean() >= 0.98
                and doubts[0] <= part.tol / 10
                and doubts[1] <= part.tol
            ):
                return fine._replace(doubt=doubts[0], flux_doubt=doubts[1])
        coarse = fine
    return None


def store(found):
    """In single precision, about their mean."""
    fields = [("name", "U24"), ("level", float), ("fluxes", complex, MOST_PARTS)]
    fields += [(name, float) for name in ("modulus", "doubt", "flux_doubt")]
    fields += [("method", "U80"), ("fingerprint", np.int64)]
    arrays, rows = {}, []
    for name, (values, fluxes, *rest) in sorted(found.items()):
        level = np.float32(np.nanmean(values).real)
        arrays[name] = (values - level).astype("c8" if np.iscomplexobj(values) else "f4")
        rows.append((name, level, [*fluxes, *[np.nan] * (MOST_PARTS - len(fluxes))], *rest))
    np.savez_compressed(STORE, table=np.array(rows, fields), **arrays)


def main(names):
    parts, failed = seeded() | PARTS, False
    found = {
        name: reference
        for name, reference in (references() if STORE.exists() else {}).items()
        if name in parts and reference.fingerprint == parts[name].fingerprint()
    }
    for name, part in parts.items():
        if name.startswith(tuple(names)) if names else name not in found:
            print(f"{name}, tol {part.tol:.0e}", flush=True)
            start, reference = time.process_time(), converged(part, FINS.get(name))
            if reference:
                found[name] = reference
                store(found)
            failed |= not reference
            outcome = "stored" if reference else "NOT CONVERGED"
            print(f"  {outcome}, {time.process_time() - start:.1f} s")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
