import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import coseed

ROOT = Path(__file__).parent.parent
FOLDERS = {"study": "coseed", **{name: f"coseed/{name}" for name in ("numerics", "runtime", "plant", "agents")}}


def test_the_wheel_holds_every_source_file_under_one_name(tmp_path):
    expected = set()
    for folder, package in FOLDERS.items():
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{package}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_benchmarks_use_the_tests_helpers_and_never_the_reverse():
    importing = re.compile(r"^\s*(from|import) benchmarks\b", re.M)
    assert [file for file in ROOT.glob("tests/**/*.py") if importing.search(file.read_text())] == []


def test_every_public_name_is_imported_on_first_use_and_is_documented():
    script = "import coseed, sys; print(*(name for name in sys.modules if name.startswith(('coseed.', 'numpy'))))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []
    assert {"run", "Study", "Posterior", "Sampler"} < set(coseed.__all__)
    assert [name for name in coseed.__all__ if not getattr(coseed, name).__doc__] == []


@pytest.mark.parametrize(
    ("platform", "machine", "python", "is_required"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.13", True),
        ("darwin", "arm64", "3.13", True),
        ("linux", "x86_64", "3.14", True),
        ("linux", "x86_64", "3.15", False),
        ("darwin", "x86_64", "3.12", False),
    ],
)
def test_ray_is_required_only_where_it_has_wheels_and_its_oldest_version_is_the_tested_one(
    platform, machine, python, is_required
):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (ray,) = (each for each in map(Requirement, project["dependencies"]) if each.name == "ray")
    where = {"sys_platform": platform, "platform_machine": machine, "python_version": python}
    assert ray.marker.evaluate(where) == is_required
    oldest = re.search(r"OLDEST_RAY := (\S+)", (ROOT / "Makefile").read_text())[1]
    assert ray.specifier == f">={oldest},<3"
