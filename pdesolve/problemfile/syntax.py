"""Text to syntax trees, with the spellings that problem files allow."""

from __future__ import annotations

import ast
import re
import warnings
from itertools import pairwise

from pdesolve.errors import InputError

MOST_CHARACTERS = 200_000
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|#.*|[<>=!]=|[(\[{}\])=^−×·\s]""")
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "·": "*"}


def parse(text: str) -> ast.expr:
    """The syntax tree, with ^ as a power and = outside brackets as ==."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The expression is too large: over {MOST_CHARACTERS:,} characters.")
    depth = 0

    def respell(match: re.Match[str]) -> str:
        nonlocal depth
        token = match[0]
        depth += (token in "([{") - (token in ")]}")
        if token.isspace() or token[0] == "#":
            return " "
        return "==" if token == "=" and not depth else _SPELLINGS.get(token, token)

    source = _TOKENS.sub(respell, text).strip()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", error) if source else "it is empty"
        raise InputError(
            f"Cannot read {shortened(text)!r}: {reason}. Write products with *, as in 2*x, and "
            "decimals with a point."
        ) from None
    except (RecursionError, MemoryError):
        raise InputError("The expression is too large, or nested too deeply.") from None
    if isinstance(tree, ast.Tuple) and not (source.startswith("(") and tree.elts[0].col_offset):
        raise InputError(
            f"{shortened(text)!r} has a comma outside brackets. Write decimals with a point, "
            'vectors in brackets, and several equations as an array: ["u = 0", "dn(u) = 0"].'
        )
    return _with_sides(tree)


def _with_sides(tree: ast.expr) -> ast.expr:
    """u = a if c else b as u = (a if c else b). Python would bind the = more tightly."""
    if not isinstance(tree, ast.IfExp):
        return tree
    last = tree
    while isinstance(last.orelse, ast.IfExp):
        last = last.orelse
    match tree.body, last.orelse:
        case ast.Compare(ops=[ast.Eq()]), ast.Compare(ops=[ast.Eq()]):
            raise InputError(
                "An equation has exactly one =. Write u = 1 if y > 0 else 0, or give each "
                'condition its own key under [boundary], as in "y > 0" = "u = 1".'
            )
        case ast.Compare(left, [ast.Eq()], [first]), _:
            tree.body = first
            return ast.Compare(left, [ast.Eq()], [tree])
        case _, ast.Compare(final, [ast.Eq()], [right]):
            last.orelse = final
            return ast.Compare(tree, [ast.Eq()], [right])
    return tree


def shortened(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def show(node: ast.expr) -> str:
    return shortened(ast.unparse(node))


def between_commas(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    cuts, depth = [-1], 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[(\[{}\]),]""", text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and not depth:
            cuts.append(token.start())
    return [text[start + 1 : stop].strip() for start, stop in pairwise([*cuts, len(text)])]
