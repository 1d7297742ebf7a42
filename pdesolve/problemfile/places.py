"""The tables [boundary] and [interfaces], whose keys are places."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sympy as sp

from pdesolve.equations.conditions import SPECIAL_CONDITIONS
from pdesolve.equations.contacts import Contact, joints_of
from pdesolve.equations.expression import Equation, Expression
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.nearest import NearestFace
from pdesolve.problemfile.expressions import Evaluator, suggestion
from pdesolve.problemfile.keys import KEYS, naming
from pdesolve.problemfile.syntax import between_commas

_NO_PLACES = dict, Equation, Expression, sp.Expr


@dataclass(frozen=True)
class Places:
    """parameters: their names, which a key may use."""

    domain: Domain
    evaluator: Evaluator
    parameters: Collection[str]

    def boundary(self, given: Any) -> Any:
        if not given:
            raise InputError('No boundary conditions. Add [boundary], and rest = "u = 0" below it.')
        if not isinstance(given, dict):
            return self._condition("boundary", given)
        conditions = {}
        for text, value in given.items():
            key = f"boundary.{text}"
            if text in KEYS and text not in (
                *self.domain.boundary_names,
                *self.domain.region_names,
                *self.parameters,
            ):
                raise InputError(f"{key}: Move {text} above the first [table] of the file.")
            part = self.part(key, text)
            if part in conditions:
                raise InputError(f"{key}: That part of the boundary already has a condition.")
            conditions[part] = self._condition(key, value)
        return conditions

    def part(self, key: str, text: str) -> Any:
        """A name, names and faces between commas, the rest, or an expression that selects."""
        if text == "rest" and text in self.domain.boundary_names:
            raise InputError(
                f"{key}: The domain has a boundary named rest. Write \"'rest'\" for it, and "
                '"..." for the remaining boundary.'
            )
        if text in ("rest", "..."):
            return ...
        if text in (*self.domain.boundary_names, *self.domain.region_names):
            return text
        members = [self._member(key, each) for each in between_commas(text)]
        if len(members) == 1:
            return members[0]
        if not all(isinstance(each, str | NearestFace) for each in members):
            raise InputError(
                f"{key}: A comma joins names and faces. Join conditions with or, and write "
                "decimals with a point."
            )
        return tuple(members)

    def _member(self, key: str, text: str) -> Any:
        if text in self.domain.boundary_names:
            return text
        if re.search(r"[<>=('\"]", text) or text in self.parameters:
            return self.evaluator.value(key, text)
        known = (*self.domain.boundary_names, "rest")
        raise InputError(
            f"{key}: No boundary is named {text!r}.{suggestion(text, known)} The keys here "
            f'can be {", ".join(known[-30:])}, or a condition such as "y > 0".'
        )

    def _condition(self, key: str, given: Any) -> Any:
        condition = self.evaluator.value(key, given)
        if isinstance(condition, Contact):
            raise InputError(
                f"{key}: A contact belongs under [interfaces]. On the boundary, write a condition "
                'such as "dn(u) = (20 - u)/0.1".'
            )
        if not is_equations(condition) and not isinstance(condition, SPECIAL_CONDITIONS):
            raise InputError(
                f'{key}: Expected an equation in u such as "u = 0" or "dn(u) = 1", an array of '
                "equations, or one of periodic('right'), floating(flux=0) and outgoing()."
            )
        return condition

    def interfaces(self, entries: dict[str, Any]) -> dict[Any, Contact]:
        contacts = {}
        for text, given in entries.items():
            key = f"interfaces.{text}"
            texts = [text] if text in self.domain.region_names else between_commas(text)
            sides = tuple(self._side(key, each) for each in texts)
            where = sides if len(sides) > 1 else sides[0]
            if not isinstance(contact := self.evaluator.value(key, given), Contact):
                raise InputError(f'{key}: Expected a contact and its resistance: "contact(0.1)".')
            with naming(key):
                if len(sides) > 2 or any(isinstance(each, _NO_PLACES) for each in sides):
                    raise InputError('Expected a shape, a plane like "x = 1", or two regions.')
                joints_of({where: contact}, self.domain)
            if where in contacts:
                raise InputError(f"{key}: That interface already has a contact. Keep one.")
            contacts[where] = contact
        return contacts

    def _side(self, key: str, text: str) -> Any:
        """A region by its name, or an expression for a shape or a plane."""
        if text in self.domain.region_names:
            return text
        if text in self.parameters or not re.fullmatch(r"[\w .]*", text):
            return self.evaluator.value(key, text)
        if text in KEYS:
            raise InputError(f"{key}: Move {text} above the first [table] of the file.")
        hint = suggestion(text, (*self.domain.region_names, *self.parameters))
        raise InputError(
            f"{key}: No region or parameter is named {text!r}.{hint} A key here is a region or a "
            'shape for its whole outline, two of those for where they meet, or a plane like "x = '
            f'0.5". The named regions are: {", ".join(self.domain.region_names[-30:]) or "none"}.'
        )


def is_equations(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(is_equations, value))
    return isinstance(value, Equation)
