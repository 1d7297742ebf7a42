"""The bodies of a STEP file and their names, read and checked by Open CASCADE."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from OCP.Bnd import Bnd_Box
from OCP.BOPAlgo import BOPAlgo_Builder
from OCP.BRep import BRep_Tool
from OCP.BRepAlgoAPI import BRepAlgoAPI_Check
from OCP.BRepBndLib import BRepBndLib
from OCP.BRepCheck import BRepCheck_Analyzer
from OCP.BRepGProp import BRepGProp
from OCP.collections import IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher as ShapeMap
from OCP.collections import Sequence_TDF_Label
from OCP.GProp import GProp_GProps
from OCP.IFSelect import IFSelect_RetDone
from OCP.ShapeAnalysis import ShapeAnalysis_Shell
from OCP.STEPCAFControl import STEPCAFControl_Reader
from OCP.STEPConstruct import STEPConstruct_UnitContext
from OCP.TCollection import TCollection_ExtendedString
from OCP.TDataStd import TDataStd_Name
from OCP.TDocStd import TDocStd_Document
from OCP.TopAbs import (
    TopAbs_EDGE,
    TopAbs_FACE,
    TopAbs_FORWARD,
    TopAbs_REVERSED,
    TopAbs_SOLID,
    TopAbs_VERTEX,
)
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS
from OCP.XCAFDoc import XCAFDoc_DocumentTool

from pdesolve.errors import InputError
from pdesolve.geometry.cad.step_tables import Tables, parts_of
from pdesolve.geometry.checks import frame_around
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.names import readable_point

_HEAL = "Heal the model in CAD, and export it again."
_PLACEHOLDERS = ("", "none", "solid", "compound")


class Model:
    """The contents of a file. Open CASCADE works in millimetres.

    millimetres: the length of the unit in which places are reported and results are given.
    """

    def __init__(self, path: Path, millimetres: float | None) -> None:
        self._reader = STEPCAFControl_Reader()
        self._document = TDocStd_Document(TCollection_ExtendedString("XCAF"))
        if self._reader.ReadFile(str(path)) != IFSelect_RetDone:
            raise InputError("its syntax is not that of STEP. Export it again.")
        self._check_entities(path)
        self._reader.Transfer(self._document)
        self._transfer = self._reader.ChangeReader().WS().TransferReader()
        self._tool = XCAFDoc_DocumentTool.ShapeTool_s(self._document.Main())
        self.millimetres = millimetres or self._own_unit()
        self._shape = self._reader.ChangeReader().OneShape()
        self._solids = [] if self._shape.IsNull() else parts_of(self._shape, TopAbs_SOLID)
        self._check_closed()
        for solid in self._solids:
            self._check_solid(solid)

    def _check_entities(self, path: Path) -> None:
        model = self._reader.ChangeReader().StepModel()
        for number in range(1, model.NbEntities() + 1):
            kind = model.Value(number).DynamicType().Name()
            if model.IsErrorEntity(number) and kind.startswith(("StepGeom", "StepShape")):
                reason = model.Check(number, True).CFail(1, True)
                label = re.findall(r"(#\d+)\s*=", path.read_text("latin-1"))[number - 1]
                raise InputError(f"its entity {label} is damaged ({reason}). Export it again.")

    def _own_unit(self) -> float:
        model = self._reader.ChangeReader().StepModel()
        sizes = set()
        for entity in map(model.Value, range(1, model.NbEntities() + 1)):
            if hasattr(entity, "GlobalUnitAssignedContext"):
                units = STEPConstruct_UnitContext()
                units.ComputeFactors(entity.GlobalUnitAssignedContext())
                sizes |= {float(f"{units.LengthFactor():.14g}")} if units.LengthDone() else set()
        if len(sizes) > 1:
            listed = " and ".join(f"{size:g} mm" for size in sorted(sizes))
            raise InputError(f"its parts have different units, of {listed}. Choose one with unit=.")
        return sizes.pop() if sizes else 1.0

    def _where(self, shape: Any) -> str:
        vertices = parts_of(shape, TopAbs_VERTEX) or parts_of(self._shape, TopAbs_VERTEX)
        point = BRep_Tool.Pnt_s(TopoDS.Vertex(vertices[0])).Coord()
        return readable_point(np.array(point) / self.millimetres)

    def _check_closed(self) -> None:
        faces = [] if self._shape.IsNull() else parts_of(self._shape, TopAbs_FACE)
        if not faces:
            raise InputError("it holds no solid, and no exact faces. Export the bodies as solids.")
        analysis = ShapeAnalysis_Shell()
        analysis.CheckOrientedShells(self._shape, True)
        if analysis.HasFreeEdges():
            where = self._where(parts_of(analysis.FreeEdges(), TopAbs_EDGE)[0])
            raise InputError(
                f"it holds a surface that is no closed solid: it is open at {where}. Sew the faces "
                "into a solid in CAD, or leave that surface out."
            )
        if not self._solids:
            raise InputError(
                f"it holds no closed solid, only faces, as at {self._where(faces[0])}. Sew them "
                "into a solid in CAD."
            )

    def _check_solid(self, solid: Any) -> None:
        if not (analyzer := BRepCheck_Analyzer(solid)).IsValid():
            faulty = [face for face in parts_of(solid, TopAbs_FACE) if not analyzer.IsValid(face)]
            raise InputError(
                f"a body is not valid near {self._where([*faulty, solid][0])}: its outlines cross "
                f"or do not fit their faces. {_HEAL}"
            )
        for fault in BRepAlgoAPI_Check(solid, False, True).Result():
            if fault.GetCheckStatus().name == "BOPAlgo_SelfIntersect":
                culprit = min(fault.GetFaultyShapes1(), key=lambda shape: -shape.ShapeType().value)
                raise InputError(f"a body intersects itself near {self._where(culprit)}. {_HEAL}")

    def _name(self, shape: Any) -> str:
        """That of the entity which a face or a solid came from, if it has one."""
        entity = self._transfer.EntityFromShapeResult(shape.Located(TopLoc_Location()), 1)
        entity = entity or self._transfer.EntityFromShapeResult(shape, 1)
        name = entity.Name() if hasattr(entity, "Name") else None
        return _meant(name.ToCString() if name else "")

    def _body_names(self) -> list[str]:
        """Each body's own name, or else that of its part, or else a number."""
        labels, parts = Sequence_TDF_Label(), []
        self._tool.GetShapes(labels)
        for label in labels:
            if self._tool.IsSimpleShape_s(label) and label.IsAttribute(TDataStd_Name.GetID_s()):
                label.FindAttribute(TDataStd_Name.GetID_s(), name := TDataStd_Name())
                solids = parts_of(self._tool.GetShape_s(label), TopAbs_SOLID)
                if len(solids) == 1:
                    parts.append((solids[0], _meant(name.Get().ToExtString())))
        return [
            self._name(solid)
            or next((name for part, name in parts if part.IsPartner(solid)), "")
            or f"body{number}"
            for number, solid in enumerate(self._solids, 1)
        ]

    def _imprinted(self) -> tuple[list[tuple[Any, list[str]]], list[tuple[Any, str]]]:
        """Bodies that share the faces on which they touch, and named faces, each with its names."""
        faces = [(f, self._name(f)) for solid in self._solids for f in parts_of(solid, TopAbs_FACE)]
        if len(self._solids) == 1:
            return [(self._solids[0], [])], faces
        builder = BOPAlgo_Builder()
        for solid in self._solids:
            builder.AddArgument(solid)
        builder.SetNonDestructive(True)
        builder.Perform()
        if builder.HasErrors() or not BRepCheck_Analyzer(builder.Shape()).IsValid():
            raise InputError(
                "cannot tell where its bodies touch. Imprint them on each other in CAD, or export "
                "them one by one."
            )
        pieces, names = ShapeMap(), dict[int, list[str]]()
        for solid, name in zip(self._solids, self._body_names()):
            for piece in list(builder.Modified(solid)) or [solid]:
                names.setdefault(pieces.Add(piece), []).append(name)
        faces = [(new, name) for old, name in faces for new in list(builder.Modified(old)) or [old]]
        return [(pieces.FindKey(index), each) for index, each in names.items()], faces

    def arguments(self) -> tuple[dict[str, Any], float]:
        """Those of its `Brep`, and the volume that this should have."""
        bodies, named = self._imprinted()
        faces, sides, volume = ShapeMap(), dict[int, list[int]](), 0.0
        for number, (body, _) in enumerate(bodies):
            BRepGProp.VolumeProperties_s(body, properties := GProp_GProps(), 1e-5)
            volume += properties.Mass() / self.millimetres**3
            for face in parts_of(body, TopAbs_FACE):
                if face.Orientation() in (TopAbs_FORWARD, TopAbs_REVERSED):
                    pair = sides.setdefault(faces.Add(face), [-1, -1])
                    pair[face.Orientation() == TopAbs_REVERSED] = number
        labels: dict[int, set[str]] = {index: set() for index in sides}
        for face, name in named:
            labels.get(faces.FindIndex(face), set()).update({name} - {""})
        names: dict[tuple[str, ...], int] = {}
        tags = [
            (names.setdefault(tuple(sorted(labels[index])), len(names)), *pair)
            for index, pair in sides.items()
        ]
        box = Bnd_Box()
        for solid in self._solids:
            BRepBndLib.AddOptimal_s(solid, box, False, False)
        origin, scale, _ = frame_around(box.CornerMin().Coord(), box.CornerMax().Coord())
        frame = Frame(np.round(origin / scale * 16) / 16 * scale, scale)
        forward = [TopoDS.Face(faces.FindKey(index).Oriented(TopAbs_FORWARD)) for index in sides]
        return {
            "origin": (frame.origin / self.millimetres).tolist(),
            "scale": scale / self.millimetres,
            "names": [list(each) for each in names],
            "regions": [each for _, each in bodies],
            **Tables(forward, frame, self.millimetres).arrays(np.array(tags)),
        }, volume


def _meant(name: str) -> str:
    """A name, unless it is one that programs write where there is none."""
    name = name.strip()
    return "" if name.casefold() in _PLACEHOLDERS or name.startswith("Open CASCADE") else name
