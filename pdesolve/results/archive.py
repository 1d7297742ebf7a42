"""A versioned .npz file that holds nested plain data and arrays, without pickle.

The nesting is JSON. Arrays lie end to end in three pools, so that thousands of patches do not make
thousands of members. docs/formats.md describes the format.
"""

from __future__ import annotations

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.files import atomic_path
from pdesolve.memory import memory_budget, readable_size

FORMAT = "pdesolve solution"
VERSION = 3
LARGEST = 4e9
"""Bytes in a file, once unpacked."""

_POOLS = {"reals": "<f8", "complexes": "<c16", "integers": "<i8"}
_POOL_OF_KIND = {"f": "reals", "c": "complexes", "i": "integers", "u": "integers"}
_JSON_COST = 30
"""About how many bytes of Python objects one byte of JSON can become."""


class Refusal(Exception):
    """Why a file cannot be loaded, and the remedy."""


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, like 'plate.npz'; got {path!r}.")
    return Path(path)


def write(path: Path, contents: dict[str, Any], version: int = 2) -> None:
    """version: the oldest format that has all of the `contents`."""
    pools: dict[str, list[Array]] = {name: [] for name in _POOLS}
    lengths = dict.fromkeys(_POOLS, 0)

    def reference(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        name = _POOL_OF_KIND[array.dtype.kind]
        pools[name].append(array.ravel())
        lengths[name] += array.size
        return {"$array": [name, lengths[name] - array.size, array.shape]}

    text = json.dumps(contents, default=reference, separators=(",", ":")).encode()
    members: dict[str, Any] = {
        name: np.concatenate([np.empty(0, dtype), *pools[name]], dtype=dtype)
        for name, dtype in _POOLS.items()
    }
    members["contents"] = np.frombuffer(text, np.uint8)
    if (size := sum(member.nbytes for member in members.values())) > 0.99 * LARGEST:
        raise InputError(
            f"Cannot save {path}: it would hold {readable_size(size)}, and the limit is "
            f"{readable_size(LARGEST)}. Use export, or solve to a looser tolerance."
        )
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, format=FORMAT, version=version, **members)


@contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """What `write` was given. Any failure to use it becomes an `InputError` naming the file."""
    try:
        yield _contents(path)
    except Refusal as refusal:
        raise InputError(f"Cannot load {path}: {refusal}") from None
    except Exception as error:  # Code that is given damaged data can fail in any way.
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"Cannot load {path}: it is damaged or incomplete ({detail}). Copy or save it again."
        ) from error


def _contents(path: Path) -> dict[str, Any]:
    foreign = Refusal("it is no saved solution. Give a file that solution.save wrote.")
    if not path.is_file():
        raise Refusal("there is no such file. Check the path.")
    try:
        with path.open("rb") as file:
            start = file.read(2)
    except OSError as error:
        raise Refusal(f"{error.strerror}. Check its permissions.") from None
    if start != b"PK":
        raise foreign if start else Refusal("it is empty. Copy or save it again.")
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if not 0 < sizes.get("format.npy", 0) < 1000 or str(_member(archive, "format")) != FORMAT:
            raise foreign
        _check_size(sizes)
        if (version := _member(archive, "version").item()) not in range(1, VERSION + 1):
            if version < 1 or not isinstance(version, int):
                raise ValueError(f"its version is {version}")
            raise Refusal(
                f"it has format {version}, and this release reads up to {VERSION}. "
                "Upgrade pdesolve."
            )
        pools = {
            name: _member(archive, name).astype(dtype, casting="equiv", copy=False).ravel()
            for name, dtype in _POOLS.items()
        }
        text = _member(archive, "contents").tobytes()

    def resolved(item: dict[str, Any]) -> Any:
        if item.keys() != {"$array"}:
            return item
        name, first, shape = item["$array"]
        return pools[name][first : first + math.prod(shape)].reshape(shape)

    return json.loads(text, object_hook=resolved)


def _check_size(sizes: dict[str, int]) -> None:
    unpacked = sum(sizes.values())
    needed = unpacked + _JSON_COST * sizes.get("contents.npy", 0)
    if unpacked > LARGEST:
        raise Refusal(
            f"it unpacks to {readable_size(unpacked)}, and no saved solution exceeds "
            f"{readable_size(LARGEST)}. Save it again."
        )
    if needed > memory_budget():
        raise Refusal(f"it needs about {readable_size(needed)} of memory. Use a larger machine.")


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as stream:
        array = np.lib.format.read_array(stream, allow_pickle=False)
        if stream.read(1):  # Reaching the end also verifies the checksum.
            raise ValueError(f"{name} is longer than it declares")
    return array
