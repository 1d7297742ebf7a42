"""From a problem file to a `ProblemFile`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

import pdesolve
from pdesolve.equations.conditions import SPECIAL_CONDITIONS
from pdesolve.equations.contacts import Contact, joints_of
from pdesolve.equations.expression import Equation, Expression
from pdesolve.equations.problem import Problem
from pdesolve.equations.symbols import NORMALS
from pdesolve.equations.tables import Table
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_choice, checked_size
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.nearest import NearestFace
from pdesolve.problemfile.answers import (
    Reference,
    eigenvalues_of,
    exact_of,
    fraction,
    reference_of,
    timed,
)
from pdesolve.problemfile.columns import read_columns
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
    reals_of,
    typed,
)
from pdesolve.problemfile.kinds import check_own_keys, check_unhidden, kind_options
from pdesolve.problemfile.outputs import Outputs, checked_expression
from pdesolve.problemfile.unknowns import check_used, declared, guess_of
from pdesolve.problemfile.vocabulary import FUNCTIONS, UNRESERVED, replacements

MOST_BYTES = 1_000_000
_NO_PLACES = dict, Equation, Expression, sp.Expr
_PLOT_KEYS = ("expression", "window", "contours", "streamlines", "deform", "scale")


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
        bc, interfaces = self._boundary(domain), self._interfaces(domain)
        problem = Problem(
            equation, domain, bc, axisymmetric=self.axisymmetric, interfaces=interfaces
        )
        check_used(unknowns, problem)
        check_own_keys(self.table, problem.kind)
        own = kind_options(self.evaluator, self.table, problem)
        outputs = self._outputs(problem)
        goals = self._goals(outputs)
        fields = typed(self.table, "fields", dict, {}).items()
        return ProblemFile(
            name=self.path.stem,
            title=typed(self.table, "title", str, ""),
            problem=problem,
            tol=fraction(self.evaluator, "tol", self.table["tol"]) if "tol" in self.table else None,
            exact=exact_of(self.evaluator, self.answer, problem),
            references=tuple(self._references(problem, outputs, own)),
            source=" ".join(typed(self.answer, "source", str, "").split()),
            text=self.text,
            options=self._options([outputs[name] for name in goals]) | self._guess(problem) | own,
            goals=goals,
            outputs=outputs,
            fields={n: self._expression(f"fields.{n}", given, problem) for n, given in fields},
            plot=self._plot(problem),
            inputs=tuple(self.inputs),
        )

    def _equation(self) -> Any:
        if "equation" not in self.table:
            raise InputError('No equation. Begin the file with equation = "-laplacian(u) = 1".')
        equation = self.evaluator.value("equation", self.table["equation"])
        if not _is_equations(equation):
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
        self, problem: Problem, outputs: Outputs, own: dict[str, Any]
    ) -> Iterator[Reference]:
        if problem.kind == "eigen":
            yield from eigenvalues_of(self.evaluator, self.answer, own["count"])
        part = partial(self._part, domain=problem.domain)
        for index, given in enumerate(typed(self.answer, "values", list, []), start=1):
            key = f"answer.values[{index}]"
            reference = reference_of(self.evaluator, key, given, problem, outputs, part)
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

    def _expression(
        self, key: str, given: Any, problem: Problem, is_vector: bool | None = None
    ) -> Any:
        value = self.evaluator.value(key, given)
        with naming(key):
            rank = np.ndim(checked_expression(value, problem))
        if is_vector is not None and rank != is_vector:
            wanted = "vector, such as -grad(u)" if is_vector else "scalar, such as abs(grad(u))"
            raise InputError(f"{key}: Expected a {wanted}.")
        return value

    def _plot(self, problem: Problem) -> dict[str, Any]:
        domain = problem.domain
        check_keys(given := typed(self.table, "plot", dict, {}), _PLOT_KEYS, "plot.")
        for key in ("contours", "streamlines", "deform"):
            if key in given and domain.dim == 1:
                raise InputError(f"plot.{key}: A graph over an interval has none. Leave them out.")
        options = {
            key: self._expression(f"plot.{key}", given[key], problem, key != "expression")
            for key in ("expression", "streamlines", "deform")
            if key in given
        }
        if "scale" in given:
            scale = reals_of(self.evaluator, "plot.scale", given["scale"])
            if scale.ndim or not 0 < scale < np.inf or "deform" not in given:
                raise InputError('plot.scale: Expected a positive number, beside deform = "d".')
            options["scale"] = float(scale)
        if "window" in given:
            corners = reals_of(self.evaluator, "plot.window", given["window"])
            options["window"] = corners = corners[:, None] if corners.ndim == 1 else corners
            shapes = (2, min(domain.dim, 2)), (2, domain.dim)
            if corners.shape not in shapes or (corners[0] >= corners[1]).any():
                ends = "end, like [0, 1]" if domain.dim == 1 else "corner of a box"
                raise InputError(f"plot.window: Expected a lower and an upper {ends}.")
        if "contours" in given:
            levels = reals_of(self.evaluator, "plot.contours", given["contours"])
            if levels.ndim > 1 or not (levels.ndim or (levels % 1 == 0 and 0 < levels <= 1000)):
                raise InputError("plot.contours: Expected a count up to 1000, or a list of levels.")
            options["contours"] = levels.tolist() if levels.ndim else int(levels)
        return options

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

    def _boundary(self, domain: Domain) -> Any:
        given = self.table.get("boundary")
        if not given:
            raise InputError('No boundary conditions. Add [boundary], and rest = "u = 0" below it.')
        if not isinstance(given, dict):
            return self._condition("boundary", given)
        conditions = {}
        for text, value in given.items():
            key = f"boundary.{text}"
            if text in KEYS and text not in (
                *domain.boundary_names,
                *domain.region_names,
                *self.parameters,
            ):
                raise InputError(f"{key}: Move {text} above the first [table] of the file.")
            part = self._part(key, text, domain)
            if part in conditions:
                raise InputError(f"{key}: That part of the boundary already has a condition.")
            conditions[part] = self._condition(key, value)
        return conditions

    def _part(self, key: str, text: str, domain: Domain) -> Any:
        """A name, names and faces between commas, the rest, or an expression that selects."""
        if text == "rest" and text in domain.boundary_names:
            raise InputError(
                f"{key}: The domain has a boundary named rest. Write \"'rest'\" for it, and "
                '"..." for the remaining boundary.'
            )
        if text in ("rest", "..."):
            return ...
        if text in (*domain.boundary_names, *domain.region_names):
            return text
        members = [self._member(key, each, domain) for each in between_commas(text)]
        if len(members) == 1:
            return members[0]
        if not all(isinstance(each, str | NearestFace) for each in members):
            raise InputError(
                f"{key}: A comma joins names and faces. Join conditions with or, and write "
                "decimals with a point."
            )
        return tuple(members)

    def _member(self, key: str, text: str, domain: Domain) -> Any:
        if text in domain.boundary_names:
            return text
        if re.search(r"[<>=('\"]", text) or text in self.parameters:
            return self.evaluator.value(key, text)
        known = (*domain.boundary_names, "rest")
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
        if not _is_equations(condition) and not isinstance(condition, SPECIAL_CONDITIONS):
            raise InputError(
                f'{key}: Expected an equation in u such as "u = 0" or "dn(u) = 1", an array of '
                "equations, or one of periodic('right'), floating(flux=0) and outgoing()."
            )
        return condition

    def _interfaces(self, domain: Domain) -> dict[Any, Contact]:
        contacts = {}
        for text, given in typed(self.table, "interfaces", dict, {}).items():
            key = f"interfaces.{text}"
            texts = [text] if text in domain.region_names else between_commas(text)
            sides = tuple(self._side(key, each, domain) for each in texts)
            where = sides if len(sides) > 1 else sides[0]
            if not isinstance(contact := self.evaluator.value(key, given), Contact):
                raise InputError(f'{key}: Expected a contact and its resistance: "contact(0.1)".')
            with naming(key):
                if len(sides) > 2 or any(isinstance(each, _NO_PLACES) for each in sides):
                    raise InputError('Expected a shape, a plane like "x = 1", or two regions.')
                joints_of({where: contact}, domain)
            if where in contacts:
                raise InputError(f"{key}: That interface already has a contact. Keep one.")
            contacts[where] = contact
        return contacts

    def _side(self, key: str, text: str, domain: Domain) -> Any:
        """A region by its name, or an expression for a shape or a plane."""
        if text in domain.region_names:
            return text
        if text in self.parameters or not re.fullmatch(r"[\w .]*", text):
            return self.evaluator.value(key, text)
        if text in KEYS:
            raise InputError(f"{key}: Move {text} above the first [table] of the file.")
        hint = suggestion(text, (*domain.region_names, *self.parameters))
        raise InputError(
            f"{key}: No region or parameter is named {text!r}.{hint} A key here is a region or a "
            'shape for its whole outline, two of those for where they meet, or a plane like "x = '
            f'0.5". The named regions are: {", ".join(domain.region_names[-30:]) or "none"}.'
        )


def _is_equations(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_equations, value))
    return isinstance(value, Equation)


def between_commas(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    cuts, depth = [-1], 0
    for token in re.finditer(r"""'[^']*'|"[^"]*"|[(\[{}\]),]""", text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and not depth:
            cuts.append(token.start())
    return [text[start + 1 : stop].strip() for start, stop in pairwise([*cuts, len(text)])]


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
