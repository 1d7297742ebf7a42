"""From a problem file to a `ProblemFile`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

import pdesolve
from pdesolve.equations.expression import Expression
from pdesolve.equations.problem import Problem
from pdesolve.equations.symbols import NORMALS
from pdesolve.equations.tables import Table
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_choice, checked_size
from pdesolve.geometry.domain import Domain
from pdesolve.problemfile.answers import (
    Reference,
    eigenvalues_of,
    exact_of,
    fraction,
    reference_of,
    timed,
)
from pdesolve.problemfile.columns import read_columns
from pdesolve.problemfile.displays import export_fields, plot_options
from pdesolve.problemfile.expressions import Evaluator, suggestion
from pdesolve.problemfile.keys import (
    ANSWER_KEYS,
    CHOICES,
    KEYS,
    KIND_KEYS,
    OPTIONS,
    check_keys,
    checked_name,
    naming,
    typed,
)
from pdesolve.problemfile.kinds import check_own_keys, check_unhidden, kind_options
from pdesolve.problemfile.outputs import Outputs
from pdesolve.problemfile.places import Places, is_equations
from pdesolve.problemfile.unknowns import check_used, declared, guess_of
from pdesolve.problemfile.vocabulary import FUNCTIONS, UNRESERVED, replacements

MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class ProblemFile:
    """A problem, its tolerance, and what is known of its answer.

    exact: a formula or, unless the one unknown is a scalar, formulas or tuples by its name.
    options: the other keywords that the file gives to its `solver`.
    outputs: by name, functions of a solution. goals: the names of those that `tol` bounds.
    fields, plot: what it gives to `export` as `fields`, and to `plot` as keywords.
    source: where that answer comes from.
    inputs: the file itself, and the others that it names.
    """

    name: str
    title: str
    problem: Problem
    tol: float | None
    exact: sp.Expr | dict[str, Any] | None
    references: tuple[Reference, ...]
    source: str
    text: str
    inputs: tuple[Path, ...]
    options: dict[str, Any]
    goals: tuple[str, ...]
    outputs: Outputs
    fields: dict[str, Any]
    plot: dict[str, Any]

    @property
    def solver(self) -> Callable[..., Any]:
        """`solve`, `eigen` or `evolve`, as in `case.solver(case.problem, **case.options)`."""
        name = {"steady": "solve", "eigen": "eigen", "time": "evolve"}[self.problem.kind]
        return getattr(pdesolve, name)

    @property
    def posing(self) -> dict[str, Any]:
        """The `options` that every method needs, finite elements too."""
        keys = "guess", *KIND_KEYS.get(self.problem.kind, ())
        return {key: value for key, value in self.options.items() if key in keys}


def read_problem(
    path: str | os.PathLike[str], parameters: Mapping[str, Any] | None = None
) -> ProblemFile:
    """Read a TOML problem file. Any mistake is an `InputError` that names the file and the key.

    parameters: numbers, or expressions as text, that replace some of the file's.
    """
    if not isinstance(parameters, Mapping | None):
        raise InputError(f"parameters takes a dict, such as {{'k': 2}}; got {parameters!r}.")
    return Document(path).read(parameters=parameters or {})


class Document:
    """A file as it was when it was opened, with the shapes that it has read from other files."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.shapes: dict[Any, Domain] = {}
        with naming(self.path):
            self.text = _text(self.path)

    def read(self, **changes: Mapping[str, Any]) -> ProblemFile:
        """With some keys of the tables that `changes` name replaced or added. None keeps one.

        `top` names the keys above all tables. The known values do not hold with those changed.
        """
        with naming(self.path):
            return _Reader(self, changes).read()


class _Reader:
    def __init__(self, document: Document, changes: Mapping[str, Mapping[str, Any]]) -> None:
        self.path, self.text, self.shapes = document.path, document.text, document.shapes
        self.inputs = [self.path]
        try:
            self.table = tomllib.loads(self.text)
        except ValueError as error:
            place = re.search(r"at line (\d+)", str(error))
            line = self.text.split("\n")[int(place[1]) - 1] if place else self.text[-80:]
            raise InputError(
                f"Not valid TOML: {error}: {line[:80]!r}. Put expressions, and keys with spaces or "
                'commas, in straight quotes: "left, right" = "u = 0".'
            ) from None
        if not self.table:
            raise InputError("The file is empty. It needs an equation, a domain and a boundary.")
        check_keys(self.table, KEYS, "")
        for section, entries in changes.items():
            self.table.update(entries) if section == "top" else self._change(section, entries)
        check_unhidden(self.table)
        self.answer = typed(self.table, "answer", dict, {})
        for key in ("values", "eigenvalues") if changes.get("top") else ():
            self.answer.pop(key, None)
        check_keys(self.answer, ANSWER_KEYS, "answer.")
        self.axisymmetric = self._axisymmetric()
        self.parameters = self._parameters()
        readers: dict[str, Any] = {
            "read_domain": self._file,
            "gridded": self._gridded,
            "table": self._table,
        }
        self.evaluator = Evaluator(self.parameters, readers | replacements(self.axisymmetric))

    def _axisymmetric(self) -> bool:
        for section, entries in self.table.items():
            if isinstance(entries, dict) and isinstance(entries.get("axisymmetric"), bool):
                raise InputError(
                    f"{section}.axisymmetric: Move it above the first [table] of the file."
                )
        return typed(self.table, "axisymmetric", bool, False)

    def _change(self, section: str, entries: Mapping[str, Any]) -> None:
        own = self.table[section] = typed(self.table, section, dict, {})
        for name, value in entries.items():
            if section == "parameters" and name not in own:
                raise InputError(
                    f"There is no parameter {name} to set.{suggestion(str(name), own)} Its "
                    f"[parameters] are: {', '.join(own) or 'none'}."
                )
            if value is not None:
                own[name] = value.tolist() if isinstance(value, np.generic | np.ndarray) else value

    def read(self) -> ProblemFile:
        domain = self._domain()
        unknowns = declared(self.table, self.parameters, domain.dim)
        self.evaluator.names |= {"n": NORMALS[: domain.dim], **unknowns}
        for name in self.parameters:
            is_table = isinstance(self.evaluator.parameter(name), Table)
            if is_table and name in FUNCTIONS and name not in UNRESERVED:
                raise InputError(f"parameters.{name}: {name} is a function. Rename the table.")
        equation = self._equation()
        places = Places(domain, self.evaluator, self.parameters)
        bc = places.boundary(self.table.get("boundary"))
        interfaces = places.interfaces(typed(self.table, "interfaces", dict, {}))
        problem = Problem(
            equation, domain, bc, axisymmetric=self.axisymmetric, interfaces=interfaces
        )
        check_used(unknowns, problem)
        check_own_keys(self.table, problem.kind)
        own = kind_options(self.evaluator, self.table, problem)
        outputs = self._outputs(problem)
        goals = self._goals(outputs)
        return ProblemFile(
            name=self.path.stem,
            title=typed(self.table, "title", str, ""),
            problem=problem,
            tol=fraction(self.evaluator, "tol", self.table["tol"]) if "tol" in self.table else None,
            exact=exact_of(self.evaluator, self.answer, problem),
            references=tuple(self._references(problem, places, outputs, own)),
            source=" ".join(typed(self.answer, "source", str, "").split()),
            text=self.text,
            options=self._options([outputs[name] for name in goals]) | self._guess(problem) | own,
            goals=goals,
            outputs=outputs,
            fields=export_fields(self.evaluator, self.table, problem),
            plot=plot_options(self.evaluator, self.table, problem),
            inputs=tuple(self.inputs),
        )

    def _equation(self) -> Any:
        if "equation" not in self.table:
            raise InputError('No equation. Begin the file with equation = "-laplacian(u) = 1".')
        equation = self.evaluator.value("equation", self.table["equation"])
        if not is_equations(equation):
            raise InputError(
                'equation: Expected two sides and u, as in "-laplacian(u) = 1", or an array of '
                "such equations."
            )
        return equation

    def _guess(self, problem: Problem) -> dict[str, Any]:
        if "guess" in self.table:
            return {"guess": guess_of(self.evaluator, self.table["guess"], problem)}
        for section in (
            () if problem.is_linear or problem.kind != "steady" else ("parameters", "outputs")
        ):
            if "guess" in self.table.get(section, ()):
                raise InputError(f"{section}.guess: Move it above the first [table] of the file.")
        return {}

    def _references(
        self, problem: Problem, places: Places, outputs: Outputs, own: dict[str, Any]
    ) -> Iterator[Reference]:
        if problem.kind == "eigen":
            yield from eigenvalues_of(self.evaluator, self.answer, own["count"])
        for index, given in enumerate(typed(self.answer, "values", list, []), start=1):
            key = f"answer.values[{index}]"
            reference = reference_of(self.evaluator, key, given, problem, outputs, places.part)
            yield timed(self.evaluator, key, given, reference, own.get("times"))

    def _options(self, goals: list[Any]) -> dict[str, Any]:
        options = {key: self.table[key] for key in OPTIONS if key in self.table}
        for key, value in options.items():
            if key in CHOICES:
                checked_choice(key, value, CHOICES[key])
            else:
                checked_size(key, value)
        return options | ({"goals": goals} if goals else {})

    def _outputs(self, problem: Problem) -> Outputs:
        texts = {}
        for name, text in typed(self.table, "outputs", dict, {}).items():
            if name == "goals":
                raise InputError("outputs.goals: Move goals above the first [table] of the file.")
            if (name := checked_name(f"outputs.{name}", name)) in self.parameters:
                raise InputError(f"outputs.{name}: A parameter has that name. Choose another.")
            if name in self.table.get("unknowns", ()):
                raise InputError(f"outputs.{name}: An unknown has that name. Choose another.")
            texts[name] = text
        return Outputs(texts, self.evaluator.known if texts else {}, self.evaluator.names, problem)

    def _goals(self, outputs: Outputs) -> tuple[str, ...]:
        given = typed(self.table, "goals", list, [])
        with naming("goals"):
            return tuple(map(outputs.checked_number, given))

    def _parameters(self) -> dict[str, tuple[str, Any]]:
        parameters = {}
        for name, value in typed(self.table, "parameters", dict, {}).items():
            key = f"parameters.{name}"
            is_choice = isinstance(value, str) and value in CHOICES.get(name, ())
            is_misplaced = name == "goals" and isinstance(value, list) and "outputs" in self.table
            if name == "unknowns" and isinstance(value, dict):
                is_misplaced = any(each in ("scalar", "vector") for each in value.values())
            if name in ("tol", "equation", "max_seconds") or is_choice or is_misplaced:
                raise InputError(f"{key}: Move {name} above the first [table] of the file.")
            parameters[checked_name(key, name)] = key, value
        if "exact" in self.answer:
            if "exact" in parameters:
                raise InputError("exact is given under both [parameters] and [answer]. Keep one.")
            if not isinstance(self.answer["exact"], dict):
                parameters["exact"] = "answer.exact", self.answer["exact"]
        return parameters

    def _input(self, name: str) -> Path:
        self.inputs.append(self.path.parent / Path(name.replace("\\", "/")).expanduser())
        return self.inputs[-1]

    def _file(self, path: Any, unit: Any = None) -> Domain:
        if not isinstance(path, str):
            raise InputError("read_domain takes a path in quotes, as in read_domain('part.dxf').")
        if (key := (self._input(path), repr(unit))) not in self.shapes:
            self.shapes[key] = pdesolve.read_domain(key[0], unit)
        return self.shapes[key]

    def _table(self, points: Any, values: Any = None, columns: Any = None) -> Table:
        if isinstance(points, str) and values is None:
            points, values = read_columns(self._input(points), columns)
        elif values is None or columns is not None:
            raise InputError("Write table([0, 1], [5, 7]), or table('k.csv', columns=('T', 'k')).")
        return pdesolve.table(points, values)

    def _gridded(self, values: Any, box: Any, method: str = "linear") -> Expression:
        if isinstance(values, str):
            try:
                with (path := self._input(values)).open("rb") as file:
                    values = np.lib.format.read_array(file)
            except (OSError, ValueError, MemoryError) as error:
                raise InputError(
                    f"Cannot read {path}: {error}. Give a .npy file of numbers, from numpy.save."
                ) from None
        return pdesolve.gridded(values, box, method)

    def _domain(self) -> Domain:
        if ("domain" in self.table) == ("mesh" in self.table):
            raise InputError(
                'Give either domain = "Rectangle((0, 0), (1, 1))" or mesh = "plate.msh", above '
                "the first [table] of the file."
            )
        if "mesh" in self.table:
            return self._file(typed(self.table, "mesh", str, ""))
        domain = self.evaluator.value("domain", self.table["domain"])
        if not isinstance(domain, Domain):
            raise InputError('domain: Expected a shape, such as "Disk((0, 0), 1)".')
        return domain


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError("The file is too large: over 1 MB. Put geometry in a mesh file.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
