"""Matrix files as people save them: the clean file's result, or a message that names the cause."""

import gzip
import io
import pickle
import struct
import zipfile
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from scipy.io import savemat

import coseed
from coseed.matrices.files import MAX_TEXT_BYTES
from coseed.matrices.text import read_table

A, B = np.array([[1.01, -0.25], [0, 1234.5]]), np.array([0.5, 1.0])
STUDY = 'kind = "lq"\nhorizon = 1\nreplicas = 1\n[unknown]\nA = [[1, 0], [0, 1]]\nB = [0, 1]\n'


@pytest.fixture
def read(tmp_path):
    """The matrix that a key of a study in `tmp_path` gets from a file."""
    (tmp_path / "study.toml").write_text(STUDY)

    def read(reference, key="A"):
        return getattr(coseed.load(tmp_path / "study.toml", {f"unknown.{key}": reference}).arms[0].spec.unknown, key)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.01,-0.25\n0,1234.5",
        "\ufeff1.01,-0.25\r\n0,1234.5\r\n",
        "1.01,-0.25\r0,1234.5\r",
        "\n\n1.01 , -0.25,\n,,\n0,\t1234.5,\n\n",
        "1.01;-0.25\n0;1234.5\n",
        "1.01, -0.25;\n0, 1234.5;\n",
        "sep=;\n1,01;-0,25\n0;1.234,5\n",
        "1,01\t\u22120,25\n0\t1\u00a0234,5\n",
        "1,01 -0,25\n0 1234,5\n",
        '"1,01","-0,25"\n0,"1234,5"\n',
        '1.01,-0.25\n0,"1,234.5"\n',
        "   1.0100000e+00  -2.5000000e-01\n   0.0000000e+00   1.2345000D+03\n",
        "# A; from the rig\n% two states\n1.01,-0.25\n0,1234.5\n",
        "Rig 2; linearised at 3 m/s\n\nx1,x2\n1.01,-0.25\n0,1234.5\n# Saved on 2 May\n",
        ",,\n,x1,x2\n,1.01,-0.25\n,0,1234.5\n",
        ",0,1\n0,1.01,-0.25\n1,0.0,1234.5\n",
        "0,1\n1.01,-0.25\n0.0,1234.5\n",
        '"","V1","V2"\n"1",1.01,-0.25\n"2",0,1234.5\n',
        "Row,angle,rate\nangle,1.01,-0.25 # measured\nrate,0,1234.5, % guessed\n",
        '"V1" "V2"\n"1" 1.01 -0.25\n"2" 0 1234.5\n',
        '"1" 1.01 -0.25\n"2" 0 1234.5\n',
        "      0        1\n0  1.01    -0.25\n1  0.00  1234.50\n",
        ",Unnamed: 0,a,b\n0,0,1.01,-0.25\n1,1,0,1234.5\n",
        "State matrix\n1.01 -0.25\n0 1234.5\n",
        "# name: A\n# type: matrix\n# rows: 2\n# columns: 2\n 1.01 -0.25\n 0 1234.5\n",
        "%%MatrixMarket matrix array real general\n2 2\n1.01\n0\n-0.25\n1234.5\n",
        "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1.01\n2 2 1234.5\n1 2 -0.25\n",
        "#,pos,vel\n1,1.01,-0.25\n2,0,1234.5\n",
        "room 1, 1.01, -0.25\nroom 2, 0, 1234.5\n",
        "Rig, linearised\npos 1,01 -0,25\nvel 0 1234,5\n",
        "| x1 | x2 |\n| 1.01 | -0.25 |\n| 0 | 1234.5 |\n",
    ],
)
def test_text_gives_the_clean_files_matrix(text, read, tmp_path):
    (tmp_path / "A.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read("A.csv"), A, strict=True)


@pytest.mark.parametrize(
    "text", ["0.5,1", "0.5\n1\n", "u\n0,5\n1\n", "0,50\n1,00\n", "0\n0.5\n1.0\n", "Rig\n0\n0.5\n1.0\n", "0,5;1\n"]
)
def test_a_single_input_may_be_a_row_or_a_column(text, read, tmp_path):
    (tmp_path / "B.txt").write_text(text)
    np.testing.assert_array_equal(read("B.txt", "B"), B, strict=True)


@pytest.mark.parametrize(
    ("text", "x0"),
    [
        ("room 0,-2\nroom 1,0\n", [-2, 0]),
        ("pos, 1\nvel, 2\n", [1, 2]),
        ("pos 0,5\nvel -1\n", [0.5, -1]),
        ("1,580.0\n-1,542.5\n", [1580, -1542.5]),
        ("start\n2\u00a0425\n127\n", [2425, 127]),
    ],
)
def test_the_dialect_that_uses_every_cell_and_fits_is_taken(text, x0, read, tmp_path):
    (tmp_path / "x0.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(read("x0.csv", "x0"), x0)


@pytest.mark.parametrize("text", ["1,580.0\n1,542.0\n", "1,580\n1,542\n", "1\u00a0580\n2\u00a0542\n", "x 1,5\nv 2,5\n"])
def test_two_dialects_that_fit_are_refused(text, read, tmp_path):
    (tmp_path / "B.csv").write_text(text, encoding="utf-8")
    with pytest.raises(coseed.InputError, match=r"line 1: .* may be two numbers, or one"):
        read("B.csv", "B")


@pytest.mark.parametrize("text", ["0,1\n-1.0,0.5\n", "0,1\n2,3\n", "1,1\n0,1\n", "1,0\n0,1\n"])
def test_a_first_row_like_column_numbers_stays_if_the_shape_needs_it(text, read, tmp_path):
    (tmp_path / "A.csv").write_text(text)
    np.testing.assert_array_equal(read("A.csv"), np.loadtxt(io.StringIO(text), delimiter=","))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"1,2.5\n3\n", "line 2 has 1 entries, but line 1 has 2"),
        (b"0,5\n3\n", "line 2 has 1 entries, but line 1 has 2.*points as decimal marks"),
        (b"0,5\n", "line 1: '0,5' may be two numbers"),
        (b"1.500\t0\n0\t250\n", "line 1: '1.500' may have a decimal mark or a mark for thousands"),
        (b",0\n0,1\n7,3\n", "line 1, column 1: the cell is empty"),
        (b"NaN,NaN\n1,2\n3,4\n", "line 1, column 1: 'NaN'"),
        (b"#N/A,#N/A\n1,2\n3,4\n", "line 1, column 1: '#N/A'"),
        (b"1,2\n3,4O\n", "line 2, column 2: '4O'"),
        (b"1,2\nx1,x2\n3,4\n", "line 2, column 1: 'x1'"),
        (b"1.000;0\n0;2\n", "line 1: '1.000' may have a decimal mark or a mark for thousands"),
        (b"0,5;1.5\n0,25;2\n", "line 1, column 2: '1.5' has another decimal mark"),
        ("H\xf6he,Weg\n1,2\n3,4\n".encode("cp1252"), "not UTF-8"),
        (b"1,0;\n", "line 1: '1,0' may be two numbers"),
        (b"1.500;\n", "line 1: '1.500' may have a decimal mark"),
        (b"0,1\n1,2\n3,4\n", "may be pandas' column numbers"),
        (b"0,1,2\n1,3,4\n", "the numbers of its rows"),
        (b"x2,x1\n1,2\n3,4\n", "its labels run x2, x1"),
        (b"u1,u2\n1,\n3,\n", "line 2, column 2: the cell is empty"),
        (b"0,dt\n1,dt\n", "line 1, column 2: 'dt'"),
        (b"dt,0\ndt,1\n", "'dt' is not a number"),
        (b"a,b,remark\n1,2,fine\n3,4,fine\n", "line 2, column 3: 'fine'"),
        (b"1,2\n3,4\nsee note,see note\n", "line 3, column 1: 'see note'"),
        (b"vel,pos\nmps,m\n1,2\n3,4\n", "line 1 names vel, pos, .* one line of headings"),
        (b"u\nabout 0.5\n1\n", "line 2, column 1: 'about 0.5'"),
        (b'u\n0.5\n""\n1\n', "line 3, column 1: the cell is empty"),
        (b"# x2,x1\n1,2\n3,4\n", "its labels run x2, x1"),
        (b"a,b,c\n1,2\n3,4\n", "names a, b, c, but there are 2 columns"),
        (b"# name: B\n# type: sparse matrix\n# nnz: 1\n# rows: 3\n1 1 0.2\n", "Octave.*sparse.*-v7"),
        (b"# name: B\n# type: diagonal matrix\n# rows: 2\n0.2\n0.5\n", "Octave.*diagonal.*-v7"),
        (b"# name: r\n# type: double_range\n# base, limit, increment\n0 1 0.5\n", "Octave.*range"),
        (b"# name: N\n# type: matrix\n# ndims: 3\n 1 1 1\n 1\n", "Octave"),
        (b"# name: a\n# type: scalar\n1\n\n# name: b\n# type: scalar\n2\n", "several variables"),
        (b"Octave-1-L\0\1\0\0\0A", "save -binary.*-v7"),
        (b"%%MatrixMarket matrix array real general\n99999 99999\n", "the limit is"),
        (b"x1,x2\n", "holds no numbers"),
        (b"", "holds no numbers"),
        ("1,2\n3,4\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(data, cause, read, tmp_path):
    (tmp_path / "A.csv").write_bytes(data)
    with pytest.raises(coseed.InputError, match=f"unknown.A: A.csv: .*{cause}"):
        read("A.csv")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=4), elements=st.floats(-1e20, 1e20)),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
    st.booleans(),
    st.booleans(),
    st.sets(st.integers(0, 3)),
)
def test_what_pandas_writes_is_read_exactly_or_called_ambiguous(tmp_path_factory, M, marks, header, index, whole):
    """As B, since no other key leaves the number of columns open."""
    file = tmp_path_factory.getbasetemp() / "pandas.csv"
    frame = pd.DataFrame(M, columns=[f"u{column}" for column in range(M.shape[1])])
    for name in frame.columns[[column for column in whole if column < M.shape[1]]]:
        frame[name] = (frame[name] % 10).astype(int)
    frame.to_csv(file, sep=marks[0], decimal=marks[1], header=header, index=index)
    study = {"kind": "lq", "horizon": 1, "replicas": 1, "unknown": {"A": np.eye(len(M)), "B": file}}
    try:
        read = coseed.load(study).arms[0].spec.unknown.B
    except coseed.InputError as error:
        assert " may " in str(error)
        assert not header or marks != (",", ".")  # standard CSV under a header leaves nothing open
    else:
        np.testing.assert_array_equal(read, frame.to_numpy(float).squeeze(), strict=True)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text('01.,;\t "\n-ex#|', max_size=25))
def test_any_text_gives_a_table_or_a_message(text):
    try:
        values = read_table(text).values
    except ValueError as error:
        assert str(error).endswith(".")
    else:
        assert values.ndim == 2


def test_binary_files(read, tmp_path):
    np.save(tmp_path / "A.npy", np.asfortranarray(A.astype(">f8")))
    np.savez_compressed(tmp_path / "both.npz", A=A, B=B, eye=np.eye(2, dtype=np.uint8))
    np.savez(tmp_path / "one.npz", A.astype(complex))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(A))
    contents = {"A": A, "B": B, "Q": 2, "thin": sparse.csc_array(A), "rig": {"A": A, "name": "rig"}}
    savemat(tmp_path / "M.MAT", contents, appendmat=False, do_compression=True)
    savemat(tmp_path / "old.mat", {"A": A}, format="4")
    names = ["A.npy", "both.npz:A", "both.npz", "one.npz", "sparse.npz", "old.mat", tmp_path / "A.npy", ".\\A.npy"]
    for reference in [*names, "M.MAT", "M.MAT:thin", "M.MAT:rig.A", "M.MAT:rig"]:
        np.testing.assert_array_equal(read(reference), A, strict=True)
    np.testing.assert_array_equal(read("M.MAT", "B"), B, strict=True)
    np.testing.assert_array_equal(read("both.npz:eye"), np.eye(2), strict=True)
    assert read("M.MAT", "Q").shape == ()
    assert read("1e-3", "Q") == 1e-3


def test_an_only_variable_is_read_whatever_its_name(read, tmp_path):
    savemat(tmp_path / "R.mat", {"R": 7.0})
    savemat(tmp_path / "rig.mat", {"rig": {"R": 7.0}})
    np.savez(tmp_path / "weights.npz", weights=7.0)
    for reference in ("R.mat", "R.mat:R", "weights.npz", "rig.mat", "rig.mat:rig"):
        assert read(reference, "Q") == 7


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1.500\t0.000\n0.000\t2.000", 1.5),
        ("1.125\t0\n0\t2", 1.125),
        ("1.500\t0\n0\t2.5", 1.5),
        ("1.500\t0\n0\t2.000.000", 1500),
        ("1.500;0\n0;2,5", 1500),
        ("1.500;0\n0;2.5", 1.5),
        ("1,500;0\n0;2,5", 1.5),
    ],
)
def test_the_separator_and_the_other_cells_settle_the_decimal_mark(text, first):
    assert read_table(text).values[0, 0] == first


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_binary_files_are_refused_with_their_cause_and_never_unpickled(read, tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")])
    np.save(tmp_path / "objects.npy", trap)
    np.savez(tmp_path / "all.npz", objects=trap, gain=A, wild=A * 1j, hole=A * np.nan)
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(trap))
    savemat(tmp_path / "all.mat", {"text": "rig", "cube": np.ones((2, 2, 2)), "cells": np.array([B, 1], object)})
    (tmp_path / "cut.mat").write_bytes((tmp_path / "all.mat").read_bytes()[:140])
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    (tmp_path / "octave.mat").write_text("# Created by Octave\n# name: A\n 1 0\n")
    (tmp_path / "binary.mat").write_bytes(b"Octave-1-L" + bytes(200))
    (tmp_path / "packed.mat").write_bytes(gzip.compress((tmp_path / "octave.mat").read_bytes()))
    (tmp_path / "hdf5.mat").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(400))
    (tmp_path / "A.xlsx").touch()
    causes = {
        "objects.npy": "pickled",
        "all.npz:objects": "pickled",
        "pickle.npy": "not what its name says",
        "all.npz": "name a variable.*objects, gain",
        "all.npz:gian": "Did you mean 'gain'",
        "all.npz:wild": "complex",
        "all.npz:hole": r"entry \[1, 1\] is not finite",
        "all.mat:text": "not a numeric matrix",
        "all.mat:cells": "not a numeric matrix. It is a cell array",
        "all.mat:cube": "first axis or",
        "cut.mat": "cannot be read|damaged",
        "new.mat": "version 7.3.*-v7",
        "octave.mat": "text.*-v7",
        "binary.mat": "save -binary.*-v7",
        "packed.mat": "-z.*-v7",
        "hdf5.mat": "-hdf5.*-v7",
        "A.xlsx": "Save it as .csv",
        "missing.csv": "no such file",
    }
    for reference, cause in causes.items():
        with pytest.raises(coseed.InputError, match=f"unknown.A: {reference}: .*({cause})"):
            read(reference)
    assert not (tmp_path / "sprung").exists()


def test_sizes_are_refused_from_headers_alone(read, tmp_path):
    """These files end after their headers, so reading on would report damage instead."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)})
    (tmp_path / "big.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("A.npy", header.getvalue())
    savemat(tmp_path / "big.mat", {"A": A})
    small = (tmp_path / "big.mat").read_bytes()
    packed = zlib.compress(struct.pack("<II", 14, 2**31) + small[136:])
    (tmp_path / "big.mat").write_bytes(small[:128] + struct.pack("<II", 15, len(packed)) + packed)
    sparse.save_npz(tmp_path / "thin.npz", sparse.eye_array(10**5, format="dia"))
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    for reference in ("big.npy", "big.npz", "big.mat", "thin.npz", "big.csv"):
        with pytest.raises(coseed.InputError, match="the limit is"):
            read(reference)
