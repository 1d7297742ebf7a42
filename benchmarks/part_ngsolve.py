"""NGSolve on a Part: curved elements of high order, in geometric layers at singular edges."""

import operator
from collections import Counter, defaultdict
from functools import reduce

import ngsolve as ng
import numpy as np
from netgen import occ
from part_model import Block, Held, Plane, Prism, Rod, Spot
from scipy.stats import norm, qmc

ng.ngsglobals.msg_level = 0
ng.SetHeapSize(200_000_000)
_CLOUD = norm.ppf(qmc.Halton(3, seed=0).random(4000))


def _solid(shape):
    if isinstance(shape, Prism):
        corners = np.pad(np.array(shape.vertices, float), [(0, 0), (0, 1)])
        ends = list(zip(corners, np.roll(corners, -1, axis=0)))
        wire = occ.Wire([occ.Segment(occ.Pnt(*a), occ.Pnt(*b)) for a, b in ends])
        solid = occ.Prism(occ.Face(wire), occ.Vec(0, 0, shape.height))
        for index, name in shape.sides.items():
            middle = np.mean(ends[index], axis=0) + (0, 0, shape.height / 2)
            solid.faces.Nearest(occ.Pnt(*middle)).name = name
        return solid
    if isinstance(shape, Block):
        solid = occ.Box(shape.lower, shape.upper)
    elif isinstance(shape, Rod):
        axis = np.subtract(shape.end, shape.start, dtype=float)
        solid = occ.Cylinder(shape.start, occ.Dir(*axis), shape.radius, np.linalg.norm(axis))
    else:
        solid = occ.Sphere(shape.center, shape.radius)
    if shape.name:
        solid.faces.name = shape.name
    return solid


def _selects(key, face):
    box = np.array([tuple(corner) for corner in face.bounding_box])
    if isinstance(key, Plane):
        return abs(box[:, key.axis] - key.at).max() < 1e-4
    if isinstance(key, Spot):
        return abs(box - key.center).max() < 1.5 * key.radius
    return key is ... or face.name == key


def _fused(shapes):
    half = len(shapes) // 2
    return _fused(shapes[:half]) + _fused(shapes[half:]) if half else _solid(shapes[0])


def geometry(part, marked):
    """Faces are named `part0`, `part1`, ... in the order of `bc`, or `inner`."""
    whole = reduce(operator.sub, map(_solid, part.cuts), _fused(part.bodies))
    pieces = [whole]
    for index, insert in enumerate(part.inserts):
        pieces[0] -= _solid(insert.shape)
        pieces.append(whole * _solid(insert.shape))
        pieces[-1].solids.name = f"insert{index}"
    for spot in (key for key in part.bc if isinstance(key, Spot)):
        pieces.append(occ.WorkPlane(occ.Axes(spot.center, occ.Z)).Circle(spot.radius).Face())
    shape = occ.Glue(pieces) if len(pieces) > 1 else whole
    owners = Counter(face for solid in shape.solids for face in set(solid.faces))
    for face, count in owners.items():
        index = next(i for i, key in enumerate(part.bc) if _selects(key, face))
        face.name = "inner" if count > 1 else f"part{index}"
    if marked:
        _mark_singular_edges(part, owners)
    return occ.OCCGeometry(shape)


def _held(part):
    return {f"part{i}": c.value for i, c in enumerate(part.bc.values()) if isinstance(c, Held)}


def _mark_singular_edges(part, faces):
    """Those with over 190° of solid around them, or 93° where a held part ends.

    Where a film meets a held part or another material, a right angle is enough.
    """
    names, held = defaultdict(list), _held(part).keys()
    films = {f"part{i}" for i, c in enumerate(part.bc.values()) if getattr(c, "h", 0)}
    for face in faces:
        for edge in set(face.edges):
            names[edge].append(face.name)
    for edge, around in names.items():
        if len(around) > 1:
            point = tuple(edge.Value(np.dot(edge.parameter_interval, (0.6, 0.4))))
            angle = 360 * part.holds(point + 1e-3 * _CLOUD).mean()
            ends = held & around and set(around) - held
            filmed = films.intersection(around) and (ends or "inner" in around)
            if angle > (85 if filmed else 93 if ends else 190):
                edge.hpref = 1
                edge.vertices.hpref = 1


def make_mesh(part, order, layers, size, curvature):
    """`size` is a share of the longest side, and `curvature` the elements to a radius."""
    mesh = geometry(part, marked=layers > 0).GenerateMesh(
        maxh=size * np.ptp(part.bounds(), axis=0).max(),
        curvaturesafety=curvature,
        grading=0.45,
        segmentsperedge=0.5,
        closeedgefac=0.5,
        parallel_meshing=False,
    )
    mesh = ng.Mesh(mesh)
    if layers:
        mesh.RefineHP(layers, 0.25)  # From about 0.3, the layers of neighbouring edges collide.
    mesh.Curve(order)
    return mesh


class Answer:
    """A solve with static condensation, and Cholesky factors or BDDC-preconditioned CG."""

    def __init__(self, part, order, layers, size=0.3, curvature=1.2, direct=False):
        self.part, self.mesh = part, make_mesh(part, order, layers, size, curvature)
        held = _held(part)
        films = {f"part{i}": c for i, c in enumerate(part.bc.values()) if not isinstance(c, Held)}
        waves = any(isinstance(film.h, complex) for film in films.values())
        space = ng.H1(self.mesh, order=order, complex=waves, dirichlet="|".join(held))
        (u, v), self.k = space.TnT(), self._by_material("k")
        if part.ripple:
            self.k *= 1 + ng.sin(ng.CF(part.ripple) * ng.CF((ng.x, ng.y, ng.z))) / 2
        form, load = ng.BilinearForm(space, symmetric=True, condense=True), ng.LinearForm(space)
        form += self.k * ng.grad(u) * ng.grad(v) * ng.dx(bonus_intorder=2 * bool(part.ripple))
        if part.reaction:
            form += part.reaction * u * v * ng.dx
        load += self._by_material("source") * v * ng.dx
        for name, film in films.items():
            if film.h:
                form += film.h * u * v * ng.ds(name)
            if data := film.inflow + film.h * film.ambient:
                load += data * v * ng.ds(name)
        bddc = None if direct else ng.Preconditioner(form, "bddc", inverse="sparsecholesky")
        form.Assemble()
        load.Assemble()
        if direct:
            inverse = form.mat.Inverse(space.FreeDofs(True), inverse="sparsecholesky")
        else:
            inverse = ng.CGSolver(form.mat, bddc.mat, tol=1e-7, maxiter=3000)
        self.field, self.unknowns = ng.GridFunction(space), space.ndof
        vector = self.field.vec
        for name, value in held.items():
            vector.FV().NumPy()[self._vertices(name)] = value
        condensed = (load.vec + form.harmonic_extension_trans * load.vec).Evaluate()
        vector.data += inverse * (condensed - form.mat * vector).Evaluate()
        self._reactions = (form.mat * vector - condensed).Evaluate().FV().NumPy().copy()
        vector.data += form.harmonic_extension * vector
        vector.data += form.inner_solve * load.vec

    def _by_material(self, field):
        values = {f"insert{i}": getattr(each, field) for i, each in enumerate(self.part.inserts)}
        return self.mesh.MaterialCF(values, default=getattr(self.part, field))

    def _vertices(self, name):
        """Their shape functions come first, and add up to one on that part of the boundary."""
        elements = self.mesh.Boundaries(name).Elements()
        return sorted({vertex.nr for element in elements for vertex in element.vertices})

    def values(self, points):
        """NaN at the odd one that the search misses in a curved element."""
        located = self.mesh(*np.ascontiguousarray(points))
        found = located["nr"] >= 0
        values = np.full(len(found), np.nan, complex if self.field.is_complex else float)
        values[found] = self.field(located[found])[:, 0]
        return values

    def fluxes(self):
        """The total through each part of `bc`, and the integral of |flux|.

        On a held part the total is the sum of the reactions, which converges like the energy.
        """
        totals, modulus = [], 0.0
        for index, each in enumerate(self.part.bc.values()):
            name, held = f"part{index}", isinstance(each, Held)
            if held:
                flux = ng.BoundaryFromVolumeCF(self.k * ng.grad(self.field))
                density = flux * ng.specialcf.normal(3)
            else:
                density = each.inflow + each.h * (each.ambient - self.field)
            total, size = (
                ng.Integrate(f, self.mesh, order=10, definedon=self.mesh.Boundaries(name))
                for f in (density, ng.Norm(density))
            )
            totals.append(self._reactions[self._vertices(name)].sum() if held else total)
            modulus += size - abs(total) + abs(totals[-1])
        return np.array(totals), modulus

    def errors(self, reference):
        """Those of the values and the fluxes."""
        values = self.values(self.part.points())
        wanted = np.where(np.isfinite(values), reference.values, np.nan)
        return self.part.error(values, wanted), reference.flux_error(self.fluxes()[0])
