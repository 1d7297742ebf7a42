"""Domains from the plain data of their `record`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain

_HOMES = {"line": "line.domains", "planar": "planar.domains", "solid": "solid.records"}


def restore(record: Mapping[str, Any]) -> Domain:
    """The domain that gave this `record`. Nothing in it is run."""
    try:
        return import_module(f"pdesolve.geometry.{_HOMES[record['kind']]}").from_record(record)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"The stored domain is damaged ({error}). Save it again.") from None
