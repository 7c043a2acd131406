"""Writing files so that a reader, or a run resumed after a crash, sees each one whole or not at all."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
UNFINISHED = ".unfinished"


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}{UNFINISHED}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        temporary.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as file:
        file.write(data)


def write_arrays(file: IO[bytes] | Path, arrays: Mapping[str, Any]) -> None:
    np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, names: Sequence[str] = ()) -> Arrays:
    """The arrays with these names, or else all."""
    with np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in names or archive}


def is_whole(path: Path) -> bool:
    """Whether a JSON file parses, or an .npz file matches its checksums."""
    try:
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        return isinstance(json.loads(path.read_bytes()), dict)
    except PermissionError:
        raise
    except Exception:  # a damaged archive raises half a dozen kinds
        return False


def jsonable(value: Any) -> Any:
    """`value` in JSON's own types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: jsonable(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    return json.dumps(jsonable(value), indent=1, allow_nan=False) + "\n"
