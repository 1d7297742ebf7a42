"""Which entities of a drawing are outlines, and where its blocks put them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ezdxf import decode_dxf_unicode
from ezdxf.math import Matrix44
from ezdxf.xclip import XClip

from pdesolve.errors import InputError
from pdesolve.geometry.cad.dxf_curves import CURVES
from pdesolve.geometry.planar.edges import Edge, Side

_DEEPEST = 20
_MOST_PIECES = 100_000
_GUIDE_LINES = ("CENTER", "DASHDOT", "PHANTOM", "HIDDEN")
_UNSUPPORTED = ("REGION", "BODY", "3DSOLID", "3DFACE", "MESH", "MLINE", "HELIX", "SURFACE")


class _Style(NamedTuple):
    """The layer and line type of an entity, which a block reference hands down."""

    layer: str
    linetype: str


class Drawing:
    """The model space of an ezdxf document."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self._layers = {layer.dxf.name.lower(): layer for layer in document.layers}
        self._counts: dict[tuple[str, _Style, int], int] = {}

    def edges(self) -> list[Edge]:
        """Its visible lines and curves, each named after its layer."""
        space, style = self._document.modelspace(), _Style("0", "CONTINUOUS")
        if self._count(space, style, 0) > _MOST_PIECES:
            raise InputError(
                f"it has more than {_MOST_PIECES:,} lines and curves, with its blocks written "
                "out. Export only the outline, or simplify it."
            )
        return list(self._edges(space, style, Matrix44()))

    def _shown(self, block: Any, outer: _Style) -> Iterator[tuple[Any, _Style]]:
        """The curves and block references that count."""
        for entity in block:
            kind = entity.dxftype()
            is_known = kind in CURVES or kind == "INSERT"
            if not (is_known or kind.endswith(_UNSUPPORTED)) or entity.dxf.invisible:
                continue
            name = outer.layer if entity.dxf.layer == "0" else entity.dxf.layer
            layer = self._layers.get(name.lower())
            linetype = entity.dxf.linetype.upper()
            by_layer = layer.dxf.linetype.upper() if layer else "CONTINUOUS"
            linetype = {"BYLAYER": by_layer, "BYBLOCK": outer.linetype}.get(linetype, linetype)
            # What a block holds on layers of its own stays visible unless its layer is frozen.
            is_hidden = layer and (layer.is_frozen() or (layer.is_off() and kind != "INSERT"))
            is_guide = linetype.startswith(_GUIDE_LINES) or name.lower() == "defpoints"
            if is_hidden or (is_guide and kind != "INSERT"):
                continue
            style = _Style(layer.dxf.name if layer else name, linetype)
            if not is_known:
                remedy = "Explode it into lines and curves, or turn its layer off."
                raise _error(entity, style, f"is not supported. {remedy}")
            yield entity, style

    def _count(self, block: Any, outer: _Style, depth: int) -> int:
        if depth > _DEEPEST:
            raise InputError(
                f"its blocks nest more than {_DEEPEST} deep, or one holds itself. Explode them."
            )
        key = block.name, outer, depth
        if key not in self._counts:
            self._counts[key] = sum(self._size(*each, depth) for each in self._shown(block, outer))
        return self._counts[key]

    def _size(self, entity: Any, style: _Style, depth: int) -> int:
        if entity.dxftype() == "INSERT":
            copies = max(entity.dxf.row_count, 1) * max(entity.dxf.column_count, 1)
            return copies * (1 + self._count(_block(entity, style), style, depth + 1))
        if entity.dxftype() == "SPLINE":
            return len(entity.control_points) or len(entity.fit_points)
        return len(entity) if entity.dxftype().endswith("POLYLINE") else 1

    def _edges(self, block: Any, outer: _Style, matrix: Matrix44) -> Iterator[Edge]:
        for entity, style in self._shown(block, outer):
            if entity.dxftype() == "INSERT":
                for copy in entity.multi_insert() if entity.mcount > 1 else [entity]:
                    yield from self._edges(entity.block(), style, copy.matrix44() @ matrix)
                continue
            side = Side(((_name(style), 0),))
            try:
                edges = list(CURVES[entity.dxftype()](entity, matrix))
            except InputError as error:
                raise _error(entity, style, str(error)) from None
            yield from (edge.labelled(side) for edge in edges)


def _block(insert: Any, style: _Style) -> Any:
    block, name = insert.block(), insert.dxf.name
    if block is None or block.block_record.is_xref:
        raise _error(insert, style, f"refers to {name!r}, which is not in the file. Bind it.")
    if XClip(insert).is_clipping_enabled:
        raise _error(insert, style, f"clips the block {name!r}. Explode it and trim its lines.")
    return block


def _name(style: _Style) -> str:
    return decode_dxf_unicode(style.layer) or "0"


def _error(entity: Any, style: _Style, clause: str) -> InputError:
    return InputError(
        f"its {entity.dxftype()} on layer {_name(style)!r} (handle {entity.dxf.handle}) {clause}"
    )
