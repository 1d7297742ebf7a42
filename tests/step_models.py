"""CAD models made with Open CASCADE, with their volumes, and STEP files of them."""

from math import pi

import numpy as np
from OCP.BRep import BRep_Builder
from OCP.BRepAlgoAPI import BRepAlgoAPI_Cut, BRepAlgoAPI_Fuse
from OCP.BRepBuilderAPI import (
    BRepBuilderAPI_MakeEdge,
    BRepBuilderAPI_MakeFace,
    BRepBuilderAPI_MakePolygon,
    BRepBuilderAPI_MakeWire,
    BRepBuilderAPI_NurbsConvert,
    BRepBuilderAPI_Transform,
)
from OCP.BRepFilletAPI import BRepFilletAPI_MakeFillet
from OCP.BRepOffsetAPI import BRepOffsetAPI_ThruSections
from OCP.BRepPrimAPI import (
    BRepPrimAPI_MakeBox,
    BRepPrimAPI_MakeCone,
    BRepPrimAPI_MakeCylinder,
    BRepPrimAPI_MakePrism,
    BRepPrimAPI_MakeRevol,
    BRepPrimAPI_MakeSphere,
    BRepPrimAPI_MakeTorus,
)
from OCP.collections import Array1_gp_Pnt
from OCP.Geom import Geom_BezierCurve
from OCP.gp import gp_Ax1, gp_Ax2, gp_Circ, gp_Dir, gp_Elips, gp_Pnt, gp_Trsf, gp_Vec
from OCP.Interface import Interface_Static
from OCP.STEPCAFControl import STEPCAFControl_Writer
from OCP.STEPConstruct import STEPConstruct
from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer
from OCP.TCollection import TCollection_ExtendedString, TCollection_HAsciiString
from OCP.TDataStd import TDataStd_Name
from OCP.TDocStd import TDocStd_Document
from OCP.TopAbs import TopAbs_EDGE
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS, TopoDS_Compound
from OCP.XCAFDoc import XCAFDoc_DocumentTool

from pdesolve.geometry.cad.step_tables import parts_of


def write(path, shape, names=(), unit="MM"):
    """A file of a shape that is given in millimetres. `names` pairs faces or solids with names."""
    writer = STEPControl_Writer()
    Interface_Static.SetCVal_s("write.step.unit", unit)
    writer.Transfer(shape, STEPControl_AsIs)
    for part, name in names:
        entity = STEPConstruct.FindEntity_s(writer.WS().TransferWriter().FinderProcess(), part)
        entity.SetName(TCollection_HAsciiString(name))
    writer.Write(str(path))
    Interface_Static.SetCVal_s("write.step.unit", "MM")
    return path


def write_assembly(path):
    """A plate, and two instances of one pin that stand on it."""
    document = TDocStd_Document(TCollection_ExtendedString("XCAF"))
    tool = XCAFDoc_DocumentTool.ShapeTool_s(document.Main())
    assembly = tool.NewShape()
    for name, shape, offsets in [
        ("plate", box((0, 0, 0), (4, 2, 1)), [(0, 0, 0)]),
        ("pin", cylinder(0.5, 1), [(1, 1, 1), (3, 1, 1)]),
    ]:
        part = tool.AddShape(shape, False)
        TDataStd_Name.Set_s(part, TCollection_ExtendedString(name))
        for offset in offsets:
            motion = gp_Trsf()
            motion.SetTranslation(gp_Vec(*offset))
            tool.AddComponent(assembly, part, TopLoc_Location(motion))
    tool.UpdateAssemblies()
    writer = STEPCAFControl_Writer()
    writer.Transfer(document)
    writer.Write(str(path))
    return path


def placed(origin=(0, 0, 0), axis=(0, 0, 1)):
    return gp_Ax2(gp_Pnt(*origin), gp_Dir(*axis))


def box(lower, upper):
    return BRepPrimAPI_MakeBox(gp_Pnt(*lower), gp_Pnt(*upper)).Solid()


def cylinder(radius, height, origin=(0, 0, 0), axis=(0, 0, 1)):
    return BRepPrimAPI_MakeCylinder(placed(origin, axis), radius, height).Solid()


def cut(first, second):
    return BRepAlgoAPI_Cut(first, second).Shape()


def fused(first, second):
    return BRepAlgoAPI_Fuse(first, second).Shape()


def compound(*shapes):
    builder, result = BRep_Builder(), TopoDS_Compound()
    builder.MakeCompound(result)
    for shape in shapes:
        builder.Add(result, shape)
    return result


def tilted(shape, angle=0.7, axis=(1, 2, 3)):
    motion = gp_Trsf()
    motion.SetRotation(gp_Ax1(gp_Pnt(0.3, 0.1, 0), gp_Dir(*axis)), angle)
    return BRepBuilderAPI_Transform(shape, motion, True).Shape()


def as_splines(shape):
    return BRepBuilderAPI_NurbsConvert(shape, True).Shape()


def filleted(shape, radius, chosen=lambda edge: True):
    maker = BRepFilletAPI_MakeFillet(shape)
    for edge in filter(chosen, map(TopoDS.Edge, parts_of(shape, TopAbs_EDGE))):
        maker.Add(radius, edge)
    return maker.Shape()


def wire(*curves):
    edges = [
        BRepBuilderAPI_MakeEdge(*(gp_Pnt(*end) for end in curve))
        if isinstance(curve, tuple)
        else BRepBuilderAPI_MakeEdge(curve)
        for curve in curves
    ]
    return BRepBuilderAPI_MakeWire(*(edge.Edge() for edge in edges)).Wire()


def polygon(*points):
    return BRepBuilderAPI_MakePolygon(*(gp_Pnt(*point) for point in points), True).Wire()


def prism(outline, rise):
    return BRepPrimAPI_MakePrism(BRepBuilderAPI_MakeFace(outline).Face(), gp_Vec(*rise)).Shape()


def loft(*outlines, ruled=False):
    maker = BRepOffsetAPI_ThruSections(True, ruled)
    for outline in outlines:
        maker.AddWire(outline)
    return maker.Shape()


def circle(radius, center):
    return wire(gp_Circ(placed(center), radius))


def _spindle():
    """The parabola r = 1 - z², turned."""
    poles = Array1_gp_Pnt(1, 3)
    for index, point in enumerate([(0, 0, -1), (2, 0, 0), (0, 0, 1)], 1):
        poles.SetValue(index, gp_Pnt(*point))
    section = BRepBuilderAPI_MakeFace(wire(Geom_BezierCurve(poles), ((0, 0, 1), (0, 0, -1))))
    return BRepPrimAPI_MakeRevol(section.Face(), placed().Axis()).Shape()


def _twisted():
    """Two squares, a sixteenth of a turn apart, joined by straight lines."""
    corners = np.exp(0.5j * pi * np.arange(4))
    ends = [[(c.real, c.imag, h) for c in corners * np.exp(1j * pi / 8 * h)] for h in (0, 1)]
    return loft(*(polygon(*end) for end in ends), ruled=True)


def torus(radius=0.5):
    return BRepPrimAPI_MakeTorus(2, radius).Solid()


MODELS = {
    "ball": (lambda: BRepPrimAPI_MakeSphere(1).Solid(), 4 * pi / 3),
    "cone": (lambda: BRepPrimAPI_MakeCone(1, 0, 2).Solid(), 2 * pi / 3),
    "torus": (torus, pi**2),
    "spindle": (_spindle, 16 * pi / 15),
    "leaning ellipse": (lambda: prism(wire(gp_Elips(placed(), 2, 1)), (0.3, 0.2, 1)), 2 * pi),
    "twisted": (_twisted, (4 + 2 * np.cos(pi / 8)) / 3),
    "rounded box": (
        lambda: filleted(box((0, 0, 0), (3, 2, 1)), 0.25),
        1.875 + 0.25 * 11.5 + pi / 16 * 4.5 + pi / 48,
    ),
    "crossed pipes": (
        lambda: fused(cylinder(1, 4, (0, 0, -2)), cylinder(1, 4, (-2, 0, 0), (1, 0, 0))),
        8 * pi - 16 / 3,
    ),
    "cavity": (
        lambda: cut(box((-2, -2, -2), (2, 2, 2)), BRepPrimAPI_MakeSphere(1).Solid()),
        64 - 4 * pi / 3,
    ),
    "spline torus": (lambda: as_splines(torus()), pi**2),
    "spline cylinder": (lambda: as_splines(cylinder(1, 2)), 2 * pi),
    "spline ball": (lambda: as_splines(BRepPrimAPI_MakeSphere(1).Solid()), 4 * pi / 3),
}
