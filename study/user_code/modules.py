"""Which modules of the user's a study runs. Each run reads them anew, and a resumed run must find the same.

A class that is named as "module:Class" comes from the files as they are when the run begins, and so do the user's
modules that it imports, at their top or inside a function. Those beside the study come first, unless Python has loaded
an installed module of that name. If the calling program has imported one from the same text, its copy is used, with any
variable that it has set. Otherwise the file is imported anew, for this run alone. A class that is passed as an object
runs as it is. Either way, a function or a constant that differs from the file gets a warning.
"""

import ast
import dis
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from hashlib import blake2b
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from operator import attrgetter
from pathlib import Path
from pkgutil import iter_modules
from types import CodeType, FunctionType, ModuleType

from coseed.runtime.user_code import sources
from coseed.runtime.user_code.sources import Source, Sources, TextLoader, read_source, top_of
from coseed.runtime.user_code.variables import codes_in

_REFERENCE = re.compile(r"([\w.]+):((?!\d)[\w.<>/-]+)")  # or, as Gymnasium writes it, "module:Name-v0"
_COMPUTED_IMPORT = re.compile(rb"import_module|__import__")
_importing = threading.RLock()  # a process has one sys.modules, so studies with modules of their own take turns


def _functions(members: Iterable[object]) -> list[FunctionType]:
    """Those among `members`, and the methods of the classes among them."""
    found = list(members)
    found += [part for kind in found if isinstance(kind, type) for base in kind.__mro__ for part in vars(base).values()]
    return [value for value in found if isinstance(value, FunctionType)]


def _references(value: object) -> Iterator[str | type]:
    if isinstance(value, type):
        yield value
    elif isinstance(value, str) and (match := _REFERENCE.fullmatch(value)):
        scripted = getattr(sys.modules["__main__"], match[2], None) if match[1] == "__main__" else None
        yield scripted if isinstance(scripted, type) else match[1].removesuffix(".py")
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _references(part)


def _modules_of(kind: type) -> Iterator[str]:
    """A class from a script or a notebook has no module to read, so its methods say what they import."""
    yield from (base.__module__ for base in kind.__mro__)
    for function in _functions([kind]):
        for code in codes_in(function.__code__) if function.__module__ == "__main__" else ():
            yield from (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")


def _tree(text: bytes) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):  # importing it says so
        return ast.Module([], [])


@lru_cache(1024)
def _imported(text: bytes, package: str) -> frozenset[str]:
    """The names that may be modules which this one imports, at its top or within a function."""
    names: set[str] = set()
    for node in ast.walk(_tree(text)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                names |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _COMPUTED_IMPORT.search(text):
            names.add(node.value.strip("."))
    return frozenset(name for name in names if all(part.isidentifier() for part in name.split(".")))


def _top_spec(name: str, folder: str) -> ModuleSpec | None:
    """A module beside the study comes first, unless Python has loaded an installed one of that name."""
    spec: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if name in sys.modules and not (spec and sources.is_users_spec(spec)):
        return None
    if beside := PathFinder.find_spec(name, [folder]):
        return beside if beside.origin else PathFinder.find_spec(name, [folder, *sys.path])
    return spec or find_spec(name)


@cache
def _start_of_process() -> float:
    import psutil

    created = psutil.Process().create_time()
    if sys.platform == "linux":  # which gives the time of its boot in whole seconds
        created += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return float(created)


def _is_from(module: ModuleType, source: Source) -> bool:
    file = vars(module).get("__file__")
    return bool(file and source.file and Path(file).resolve() == Path(source.file).resolve())


def _is_current(module: ModuleType, source: Source) -> bool:
    """Whether a loaded module is sure to have come from this text."""
    file, loader = vars(module).get("__file__"), vars(module).get("__loader__")
    if source.file is None or file is None:
        return file == source.file and set(vars(module).get("__path__", ())) == set(source.folders or ())
    if not _is_from(module, source):
        return False
    if isinstance(loader, TextLoader):
        return loader.text == source.text
    if Path(file).stat().st_ctime > _start_of_process() + 0.01:  # the start is known to a clock tick
        return False
    return type(loader) is not SourceFileLoader or loader.get_code(loader.name) == _compiled(source)


def _compiled(source: Source) -> CodeType | None:
    with suppress(SyntaxError, ValueError):
        return TextLoader("", str(source.file), source.text).get_code(None)
    return None


def _difference(module: ModuleType, source: Source) -> str | None:
    """A function or a constant that a module, loaded from this file, does not have as the file does now."""
    if not (whole := _compiled(source)):
        return None
    codes = list(codes_in(whole))
    for function in _functions(vars(module).values()):
        if function.__code__.co_filename == module.__file__ and function.__code__ not in codes:
            return function.__qualname__
    for node in _tree(source.text).body:
        if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
            with suppress(ValueError, TypeError):
                written, value = ast.literal_eval(node.value), vars(module).get(name.id)
                if isinstance(written, int | float | str) and value != written:
                    return name.id
    return None


def imported_again(classes: Iterable[type]) -> dict[int, type]:
    """These classes, by their ids, from a second import of modules that may draw numbers as they are imported."""
    current, again = sources.current_sources() or Sources(""), {}
    ours = {
        name: loader.text
        for name in current.modules
        if isinstance(loader := getattr(sys.modules.get(name), "__loader__", None), TextLoader)
        and Path(loader.path).is_relative_to(current.folder)
    }
    if any(b"random" in text for text in ours.values()):
        with sources.importing_from(current, set(map(top_of, ours))), suppress(Exception):  # not every module allows it
            for kind in (kind for kind in classes if kind.__module__ in ours):
                again[id(kind)] = attrgetter(kind.__qualname__)(import_module(kind.__module__))
    return again


class UsersCode:
    """The user's modules that the classes and the "module:Class" among `values` need, as they are now."""

    def __init__(self, values: object, folder: Path) -> None:
        references = set(_references(values))
        classes = [kind for kind in references if isinstance(kind, type)]
        self._passed = {name for kind in classes for name in _modules_of(kind)}
        self._named = {name for name in references if isinstance(name, str)}
        self._sources, self._outdated = Sources(str(folder)), set[str]()
        self._not_found: set[str] = set()  # in one pass over the modules
        self.is_used = bool(references)

    def _source(self, name: str) -> Source | None:
        modules, (package, _, part) = self._sources.modules, name.rpartition(".")
        if name not in modules and name not in self._not_found:
            if package:
                folders = (parent := self._source(package)) and parent.folders
                # To find it by its whole name, its package would have to be loaded.
                found = read_source(PathFinder.find_spec(part, folders)) if folders else None
            else:
                found = read_source(_top_spec(name, self._sources.folder))
            if found:
                modules[name] = found
            else:
                self._not_found.add(name)
        return modules.get(name)

    def _needs(self, name: str) -> set[str]:
        source, parent = self._sources.modules[name], name.rpartition(".")[0]
        names = {parent, *_imported(source.text, parent if source.folders is None else name)}
        if _COMPUTED_IMPORT.search(source.text):  # it may import anything beside it, or in a package that it names
            place = Path(str(source.file)).parent
            names |= {module.name for module in iter_modules([self._sources.folder])}
            names |= {f"{name if source.folders else parent}.{module.name}" for module in iter_modules([str(place)])}
            for package in list(names):
                if package and (found := self._source(package)) and found.folders:
                    names |= {f"{package}.{module.name}" for module in iter_modules(found.folders)}
        return {name for name in names if top_of(name)}

    def _collect(self, roots: Iterable[str]) -> dict[str, set[str]]:
        """Read these modules and all that they need. Returns what each needs."""
        needs: dict[str, set[str]] = {}
        waiting, seen, self._not_found = set(roots), set(), set()
        while waiting:
            seen.add(name := waiting.pop())
            if top_of(name) and self._source(name):
                needs[name] = self._needs(name)
                waiting |= needs[name] - seen
            elif "." in name and (parent := name.rpartition(".")[0]) not in seen:
                waiting.add(parent)
        return needs

    def _fresh(self) -> set[str]:
        """The top-level modules that this run imports for itself. The others are those of the calling program."""
        named = self._collect(self._named)
        needs = {name: set(map(top_of, each)) for name, each in (named | self._collect(self._passed)).items()}
        fresh = {top_of(name) for name in needs if self._is_imported_anew(name, by_name=name in named)}

        def must_follow(name: str) -> bool:
            """Whether it holds on to a module that is to be replaced, or would to one that is to go."""
            return name not in sys.modules or (name in named and not fresh.isdisjoint(needs[name] & sys.modules.keys()))

        while more := {top_of(name) for name in needs if needs[name] & fresh and must_follow(name)} - fresh:
            fresh |= more
        return fresh

    def _is_imported_anew(self, name: str, by_name: bool) -> bool:
        """What a passed class needs is left to the calling program, unless that surely has something else."""
        module, source = sys.modules.get(name), self._sources.modules[name]
        if module is None:
            place = Path(source.folders[0] if source.folders else str(source.file))
            return "." not in name and place.parent == Path(self._sources.folder)
        if _is_current(module, source):
            return False
        is_other = not _is_from(module, source) or isinstance(module.__loader__, TextLoader)
        member = None if is_other else _difference(module, source)
        if member:
            remedy = (
                "The study runs the file. To run your program's copy, pass the class itself."
                if by_name
                else "The class that you passed runs as it is. To run the file, reload it or name the class as text."
            )
            message = f"{source.file}: {member} differs from what your program has imported. {remedy}"
            warnings.warn(message, stacklevel=1)
        if not by_name and (member or (is_other and name in self._passed)):
            self._outdated.add(name)
        return by_name or (is_other and name not in self._passed)

    @contextmanager
    def imported(self) -> Iterator[None]:
        """While this lasts, `import` gives these modules, here and wherever an agent is shipped."""
        if not self.is_used:
            yield
            return
        with _importing:
            invalidate_caches()
            with sources.importing_from(self._sources, self._fresh()):
                yield

    def checksums(self) -> dict[str, str]:
        """Of each module. Importing may have brought more within reach, as when one adds to `sys.path`."""
        self._collect(self._named | self._passed)
        return {
            name: "outdated" if name in self._outdated else blake2b(source.text, digest_size=8).hexdigest()
            for name, source in sorted(self._sources.modules.items())
            if source.file
        }

    def changed_since(self, checksums: Mapping[str, str]) -> list[str]:
        """The files that no longer have these checksums."""
        self._collect(checksums)
        now = self.checksums()
        return [str(self._sources.modules[name].file) for name in now if checksums.get(name, now[name]) != now[name]]
