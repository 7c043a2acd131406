"""Reading one matrix from a file. Sizes are checked before anything is unpacked, and nothing is unpickled."""

import io
import math
import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from coseed.config.errors import suggestion
from coseed.matrices.labels import Table
from coseed.matrices.text import Layout, lay_out_matrix, read_table
from coseed.numerics.arrays import Floats

MAX_ENTRIES = 50_000_000
MAX_TEXT_BYTES = 32 * 2**20
MAX_MAT_BYTES = 512 * 2**20
ARCHIVES = (".npz", ".mat")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".json", ".h5", ".hdf5", ".gz", ".zip", ".m")
_COMPRESSED = 15  # a MAT-file's type of element
_SAVE_AGAIN = "In MATLAB or Octave, write it with save('model.mat', 'A', 'B', '-v7')."
_NOT_MAT = (
    "it is damaged, or in a format that is not read: MATLAB's version 7.3, or Octave's text, save -binary, "
    f"-hdf5 or -z. {_SAVE_AGAIN}"
)
_OCTAVE_VARIABLE = re.compile(r"^[#%] name: .*\n[#%] type: (.*(?:\n[#%] ndims)?)", re.MULTILINE)
_AN_OBJECT = (
    "A MATLAB object, such as an ss model, cannot be read: save its matrices, from [A, B, ~, ~, Ts] = ssdata(sys)."
)


class UnreadableError(ValueError):
    """Its message gives the cause and the remedy."""


def check_entries(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_ENTRIES:
        size = " x ".join(f"{int(length):,}" for length in shape)
        raise UnreadableError(f"it is {size}, and the limit is {MAX_ENTRIES:,} entries. Use a smaller model.")


def _check_bytes(size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise UnreadableError(f"it takes {size / 2**20:,.0f} MiB, and the limit is {limit >> 20} MiB. {remedy}")


def _pick(names: Sequence[str], variable: str, default: str, note: str = "") -> str:
    """Without a name, the variable that is named like the key, or the only one."""
    if not variable and (default in names or len(names) == 1):
        return default if default in names else names[0]
    if variable not in names:
        cause = f"it has no variable {variable!r}." if variable else 'name a variable, as in "model.mat:A".'
        hint = suggestion(variable, names[:30]) if names else "It holds no matrix."
        raise UnreadableError(f"{cause} {hint} {note}".strip())
    return variable


def _read_npy(file: IO[bytes]) -> Floats:
    formats = np.lib.format
    read_header = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise UnreadableError("it holds pickled Python objects, which are never loaded. Save np.array(M, float).")
    check_entries(shape)
    _check_bytes(math.prod(shape) * dtype.itemsize, 16 * MAX_ENTRIES, "Save an array of numbers.")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def _read_npz(path: Path, variable: str, default: str) -> Floats:
    with zipfile.ZipFile(path) as archive:
        members = {one.filename.removesuffix(".npy"): one for one in archive.infolist()}
        if not variable and {"format", "shape", "data"} <= members.keys():  # from scipy.sparse.save_npz
            from scipy.sparse import load_npz

            _check_bytes(sum(one.file_size for one in members.values()), 16 * MAX_ENTRIES, "Use a smaller model.")
            return cast(Floats, load_npz(path))
        with archive.open(members[_pick(list(members), variable, default)]) as file:
            return _read_npy(file)


def _unpacked_bytes(one_variable: bytes) -> int:
    """What a MAT-file with one variable says of its size."""
    tag = "<II" if one_variable[126:128] == b"IM" else ">II"
    kind, size = struct.unpack_from(tag, one_variable, 128)
    if kind == _COMPRESSED:
        _, size = struct.unpack(tag, zlib.decompressobj().decompress(one_variable[136:1160], 8))
    return int(size)


def _mat_variables(path: Path) -> dict[str, io.BytesIO | Floats]:
    """Each variable, as a MAT-file of its own that is yet to be unpacked; or, from version 4, its value."""
    from scipy.io import loadmat, matlab

    _check_bytes(path.stat().st_size, MAX_MAT_BYTES, "Save the matrices in a file of their own.")
    with path.open("rb") as file:
        try:
            parts = dict(matlab.varmats_from_mat(file)) if matlab.matfile_version(file)[0] == 1 else loadmat(file)
        except (ValueError, IndexError, NotImplementedError, matlab.MatReadError):
            raise UnreadableError(_NOT_MAT) from None
    return {name: part for name, part in parts.items() if name and not name.startswith("__")}


def _mat_value(path: Path, variable: str, default: str | None) -> Any:
    """The variable or field. With a `default`, a struct stands for that field of it, or for its only one."""
    from scipy.io import loadmat

    parts, (name, *fields) = _mat_variables(path), variable.split(".")
    name = _pick([name for name in parts if name != "None"], name, default or "", _AN_OBJECT * ("None" in parts))
    value: Any = parts[name]
    if isinstance(value, io.BytesIO):
        _check_bytes(_unpacked_bytes(value.getvalue()), 8 * MAX_ENTRIES + 1024, "Use a smaller model.")
        value = loadmat(value)[name]
    while value.dtype.names and value.size == 1 and (fields or default is not None):
        value = value[_pick(value.dtype.names, fields.pop(0) if fields else "", default or "")].item()
    if value.dtype.names and value.size > 1:
        raise UnreadableError(f"{variable or name} is an array of {value.size} structs. Save one of them alone.")
    if fields:
        raise UnreadableError(f"{name} is not a struct with the field {fields[0]}. {_AN_OBJECT}")
    return value


def _read_mat(path: Path, variable: str, default: str) -> Floats:
    value: Floats = _mat_value(path, variable, default)
    if value.dtype == object and all(cell.dtype.kind == "U" for cell in value.flat):  # a cell array of names
        return np.array(["".join(map(str, cell.flat)) for cell in value.flat])
    if value.dtype.kind == "U" and not default:  # a char matrix of names; no key takes one
        return value
    if value.dtype.kind not in "biufc":
        remedy = "It is a cell array: join its cells into one array." if value.dtype == object else _AN_OBJECT
        raise UnreadableError(f"{variable or 'it'} is not a numeric matrix. {remedy}")
    # MATLAB has neither numbers nor flat lists, so these stand for them.
    return value.squeeze() if isinstance(value, np.ndarray) and value.ndim == 2 else value


def _read_matrix_market(path: Path) -> Floats:
    from scipy.io import mminfo, mmread

    rows, columns, entries, layout, *_ = mminfo(path)
    check_entries((rows, columns) if layout == "array" else (entries,))
    return cast(Floats, mmread(path, spmatrix=False))


def _text(path: Path, other_form: str) -> str:
    _check_bytes(path.stat().st_size, MAX_TEXT_BYTES, f"Give it as {other_form}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableError(f"it is not UTF-8 text. Save it as CSV UTF-8, or give it as {other_form}.") from None


def _read_text(path: Path, lay_out: Layout) -> Table:
    text = _text(path, ".npy, .npz or .mat")
    if "%matrixmarket" in text[:64].lower():
        return Table(_read_matrix_market(path))
    if text.startswith("Octave-1-"):
        raise UnreadableError(_NOT_MAT)
    types = _OCTAVE_VARIABLE.findall(text)
    if types and not re.fullmatch("(global |bool |float )*(matrix|scalar|bool)", "+".join(types)):
        what = "several variables" if len(types) > 1 else f"a variable of type {types[0]!r}"
        raise UnreadableError(f"it is Octave's own text for {what}, not laid out as one table. {_SAVE_AGAIN}")
    try:
        return read_table(text, lay_out)
    except ValueError as error:
        raise UnreadableError(str(error)) from None


def split_reference(reference: str) -> tuple[str, str]:
    """The file's name, and the variable if one is named."""
    name, _, variable = reference.strip().rpartition(":")
    return (name, variable.strip()) if name.lower().endswith(ARCHIVES) else (reference.strip(), "")


@contextmanager
def _opening(reference: str, folder: Path) -> Iterator[tuple[Path, str]]:
    """The path and the variable. Whatever goes wrong in reading them becomes a ValueError with the cause."""
    name, variable = split_reference(reference)
    try:
        path = folder / Path(name.replace("\\", "/")).expanduser()
        if not path.is_file():
            raise UnreadableError(
                f"there is no such file in {path.parent}, and text is not calculated. "
                "Name a file, or write the matrix like [[1, 0], [0, 1]], unquoted."
            )
        with warnings.catch_warnings(action="ignore"):
            yield path, variable
    except UnreadableError as error:
        raise ValueError(f"{reference}: {error}") from None
    except OSError as error:
        raise ValueError(f"{reference}: it cannot be read ({error.strerror or error}). Check the file.") from None
    except Exception as error:  # the libraries' readers raise a dozen kinds on a damaged file
        raise ValueError(f"{reference}: it is damaged, or not what its name says ({error}). Save it again.") from None


def read_file(reference: str, folder: Path, default: str = "", lay_out: Layout = lay_out_matrix) -> Table:
    """What "A.csv", "A.npy", "fleet.npz:A" or "model.mat:plant.A" names: an array, or a SciPy sparse matrix.

    `default` is the variable to take from an archive if the reference names none. Raises ValueError.
    """
    with _opening(reference, folder) as (path, variable):
        suffix = path.suffix.lower()
        if suffix in _OTHER_FORMATS:
            raise UnreadableError(f"{suffix} files are not read. Save it as .csv, .npy, .npz or .mat.")
        if suffix == ".npy":
            with path.open("rb") as file:
                return Table(_read_npy(file))
        if suffix in ARCHIVES:
            return Table((_read_npz if suffix == ".npz" else _read_mat)(path, variable, default))
        return _read_text(path, lay_out)


def read_text(reference: str, folder: Path) -> str:
    """The text of a table that holds more than numbers. Raises ValueError."""
    with _opening(reference, folder) as (path, _):
        return _text(path, "a DataFrame")


def variables(reference: str, folder: Path) -> dict[str, str]:
    """The variables of "rig.npz" or "rig.mat", or the fields of "rig.mat:plant", each with its own reference."""
    with _opening(reference, folder) as (path, struct_name):
        prefix = f"{struct_name}." if struct_name else ""
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                members = [name.removesuffix(".npy") for name in archive.namelist()]
            names = [name.removeprefix(prefix) for name in members if name.startswith(prefix)]
        else:
            names = list(_mat_value(path, struct_name, None).dtype.names or () if prefix else _mat_variables(path))
        return {name: f"{split_reference(reference)[0]}:{prefix}{name}" for name in names}
