"""Importing the user's modules from the text that they had when a run began, in each of its processes."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple
from uuid import uuid4


@cache
def _installed() -> tuple[str, ...]:
    """The starts of installed files' paths. A cluster's modules and `pip --target` install to PYTHONPATH."""
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    folders += [folder for folder in sys.path if str(folder).endswith("site-packages")]
    starts = {os.path.join(folder, "") for folder in folders}
    for folder in {os.path.abspath(part) for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part}:
        for record in Path(folder).glob("*.dist-info/RECORD"):  # the user's own files may stand beside these
            tops = re.findall(rb"^\w+(?:/|\.py)", record.read_bytes(), re.MULTILINE)
            starts |= {os.path.join(folder, top.decode()) for top in set(tops)}
    return tuple(starts)


def top_of(module: str) -> str:
    return module.partition(".")[0]


@cache
def is_users_own(module: str, place: str | None) -> bool:
    """Whether a module with this file or folder is neither installed, nor coseed, nor the running script."""
    ours = top_of(module) in ("coseed", "__main__", "__mp_main__")
    return not ours and place is not None and os.path.isabs(place) and not place.startswith(_installed())


class Source(NamedTuple):
    """A package has the `folders` of its modules. One without __init__.py has no `file`."""

    file: str | None
    text: bytes
    folders: list[str] | None


def is_users_spec(spec: ModuleSpec) -> bool:
    return is_users_own(spec.name, spec.origin or next(iter(spec.submodule_search_locations or ()), None))


def read_source(spec: ModuleSpec | None) -> Source | None:
    """None unless the module is the user's own, and written in Python."""
    if spec is None or not is_users_spec(spec):
        return None
    folders = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
    if spec.origin is None:
        return Source(None, b"", folders)
    file = Path(spec.origin)
    return Source(spec.origin, file.read_bytes(), folders) if file.suffix == ".py" and file.is_file() else None


class TextLoader(SourceFileLoader):
    """Loads a module from a given text. Python's own loader trusts a .pyc if the file has kept its size and time."""

    def __init__(self, name: str, file: str, text: bytes) -> None:
        super().__init__(name, file)
        self.text = text

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)


@dataclass(frozen=True)
class Sources:
    """The modules of one run. What they do not list is looked for on `sys.path`, and last in the study's `folder`."""

    folder: str
    modules: dict[str, Source] = field(default_factory=dict, compare=False)
    run: str = field(default_factory=lambda: uuid4().hex)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        source = self.modules.get(name)
        if source is None and top_of(name) not in sys.stdlib_module_names:
            found = PathFinder.find_spec(name, path)
            source = read_source(found) if found and found.origin else None
        if source is None:
            return None
        file, text, folders = source
        if file is not None:
            loader = TextLoader(name, file, text)
            return spec_from_file_location(name, file, loader=loader, submodule_search_locations=folders and [*folders])
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = list(folders or ())
        return spec


def current_sources() -> Sources | None:
    return next((finder for finder in sys.meta_path if isinstance(finder, Sources)), None)


def yet_to_import() -> frozenset[str]:
    """The run's modules that its code imports only inside a function."""
    return frozenset(sources.modules.keys() - sys.modules.keys() if (sources := current_sources()) else ())


@lru_cache(1)
def forget(modules: frozenset[str], job: str) -> None:
    """Once for each job in a process, so that it imports these modules anew."""
    for name in modules & sys.modules.keys():
        package, _, part = name.rpartition(".")
        del sys.modules[name]
        getattr(sys.modules.get(package), "__dict__", {}).pop(part, None)


def _take_out(tops: Collection[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if top_of(name) in tops}


@contextmanager
def importing_from(sources: Sources, fresh: Collection[str]) -> Iterator[None]:
    """The top-level modules in `fresh` are imported anew, and only for this while.

    Afterwards their names mean what they did. What came from the study's folder, or from one that its code
    added to `sys.path`, is gone with that entry.
    """
    set_aside, loaded, path = _take_out(fresh), set(sys.modules), list(sys.path)
    sys.meta_path.insert(0, sources)
    if sources.folder not in path:
        sys.path.append(sources.folder)
    try:
        yield
    finally:
        sys.meta_path.remove(sources)
        added = [entry for entry in sys.path if entry not in path and is_users_own("", _as_start(entry))]
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        starts, passing = tuple(map(_as_start, [sources.folder, *added])), set(fresh)
        for name in sys.modules.keys() - loaded:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.endswith(".py") and file.startswith(starts) and is_users_own(name, file):
                passing |= {top_of(name)} - loaded
        _take_out(passing)
        sys.modules.update(set_aside)


def _as_start(folder: str) -> str:
    return os.path.join(Path(folder).absolute(), "")
