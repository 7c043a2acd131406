"""Reading and writing single files. A reader, or a run resumed after a crash, sees each one whole or not at all."""

import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from coseed.attrdict import jsonable
from coseed.errors import InputError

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


def write_arrays(file: IO[bytes] | Path, arrays: Arrays) -> None:
    np.savez(file, allow_pickle=False, **arrays)


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a damaged archive raises half a dozen kinds
        raise InputError(
            f"{path}: the file is missing or damaged ({error}). Restore it, or let `coseed resume` do its work again."
        ) from None


def read_arrays(path: Path, names: Sequence[str] = (), optional: Sequence[str] = ()) -> Arrays:
    """The arrays with these names, or else all, and the optional ones that the file has."""
    with _damage_explained(path), np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in [*names, *filter(archive.__contains__, optional)] or archive}


def read_json(path: Path) -> Any:
    with _damage_explained(path):
        return json.loads(path.read_bytes())


def is_plain(path: Path) -> bool:
    """Whether it is a file, and not a link to one."""
    return path.is_file() and not path.is_symlink()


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


def to_json(value: object) -> str:
    return json.dumps(jsonable(value), indent=1, allow_nan=False) + "\n"
