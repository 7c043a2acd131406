"""The variables that users' code shares between replicas, and copies of the code that no run has touched.

The code's parts are its classes, functions and modules. Its variables are their attributes, globals, closures and
default arguments.
"""

import dis
import math
import pickle
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import NamedTuple

from coseed.errors import InputError
from coseed.runtime.user_code.shipping import CACHED_FUNCTION, by_value, copied, is_users_module, module_of
from coseed.runtime.user_code.sources import top_of

_Part = type | FunctionType | ModuleType
_ABSENT = ...
# Packages that remember nothing but their generators, which are watched. Two standard ones can load any other.
_FORGETFUL = {"coseed", "numpy", "scipy", *sys.stdlib_module_names} - {"ctypes", "importlib"}
_ALLOWANCE = 1 << 16  # bytes that are read beyond a variable's first size, so that a long log costs nothing


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """This code object and those nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


class _Variable(NamedTuple):
    """An attribute of `owner`, or an item if that is a function's globals."""

    owner: object
    name: str

    def get(self) -> object:
        if isinstance(self.owner, dict | type):
            return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.name, _ABSENT)
        with suppress(AttributeError, ValueError):  # the latter is for an empty cell
            return getattr(self.owner, self.name)
        return _ABSENT

    def set(self, value: object) -> None:
        owner, name = self
        if isinstance(owner, dict):
            owner.pop(name) if value is _ABSENT else owner.update({name: value})
        else:
            delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)


def _variables_of(part: _Part) -> dict[tuple[int, str], _Variable]:
    members = vars(part).items()  # of the special ones, Python itself changes those that are no methods
    found = [_Variable(part, name) for name, value in members if name[:2] != "__" or isinstance(value, FunctionType)]
    if isinstance(part, FunctionType):
        names = {name for code in codes_in(part.__code__) for name in code.co_names if not name.startswith("__")}
        found += [_Variable(part.__globals__, name) for name in sorted(names & part.__globals__.keys())]
        found += [_Variable(cell, "cell_contents") for cell in part.__closure__ or ()]
        found += [_Variable(part, "__defaults__"), _Variable(part, "__kwdefaults__")]
    return {(id(variable.owner), variable.name): variable for variable in found}


def _imported_by(part: FunctionType | ModuleType) -> list[ModuleType]:
    """The loaded modules that a function may import as it runs."""
    names = {each for code in _codes_of(part) for name in code.co_names for each in (name, top_of(name))}
    return [sys.modules[name] for name in sorted(names & sys.modules.keys() - {"__main__"}) if is_users_module(name)]


def _codes_of(part: _Part) -> list[CodeType]:
    return list(codes_in(part.__code__)) if isinstance(part, FunctionType) else []


def _instructions(part: _Part) -> Iterator[dis.Instruction]:
    return (each for code in _codes_of(part) for each in dis.get_instructions(code))


def _packages_named_in(part: _Part) -> set[str]:
    """Those of a function's own import statements, loaded or not."""
    names = {each.argval for each in _instructions(part) if each.opname == "IMPORT_NAME"}
    names |= {"importlib" for code in _codes_of(part) if "__import__" in code.co_names}
    return set(map(top_of, names))


def _hashes(part: _Part) -> bool:
    """Whether a function calls `hash` or makes a set, whose order follows from that."""
    return any(
        each.opname == "BUILD_SET" or (each.opname == "LOAD_GLOBAL" and each.argval in ("hash", "set", "frozenset"))
        for each in _instructions(part)
    )


class _Checksum(pickle.Pickler):
    """Of a value's length and its pickle, up to `limit` bytes. It lists the code that it meets, but stays out of it."""

    def __init__(self, value: object, limit: float = math.inf) -> None:
        super().__init__(self, 5)
        self.parts: list[_Part] = []
        self.homes: set[str] = set()  # the modules of all else that it meets
        self.size, self.is_whole, self._limit = 0, False, limit
        self.value = len(value) if isinstance(value, list | dict | set) else 0
        with suppress(Exception):
            self.dump(value)
            self.is_whole = True
        self.clear_memo()

    def reducer_override(self, value: object) -> tuple[type, tuple[int]]:
        if isinstance(value, staticmethod | classmethod | CACHED_FUNCTION | property):
            value = value.fget if isinstance(value, property) else value.__wrapped__
        if value is int or not isinstance(value, _Part):
            self.homes.add(str((value if type(value) is BuiltinFunctionType else type(value)).__module__))
            return NotImplemented  # type: ignore[no-any-return]
        self.parts.append(value)
        return int, (id(value),)

    def write(self, data: bytes) -> None:
        raw = pickle.PickleBuffer(data).raw()
        self.size, self.value = self.size + len(raw), zlib.crc32(raw, self.value)
        if self.size > self._limit:
            raise OverflowError


class _Change(NamedTuple):
    """What runs have made of a variable."""

    variable: _Variable
    before: object
    limit: int
    checksum_after: int


_changes: dict[tuple[int, str], _Change] = {}  # by this process's runs


class Variables:
    """Those of these classes and of all the user's code that they use. Installed `packages` count as the user's too."""

    def __init__(self, classes: Sequence[type], packages: Collection[str] = ()) -> None:
        self._parts: list[_Part] = []
        self._packages, self._have_changed = packages, False
        self._first: dict[tuple[int, str], tuple[_Variable, _Checksum]] = {}
        waiting, seen, homes = list[_Part](classes), set[int](), set[str]()
        for part in waiting:
            if id(part) not in seen and is_users_module(module_of(part), packages):
                seen.add(id(part))
                self._parts.append(part)
                waiting += part.__bases__ if isinstance(part, type) else _imported_by(part)
                for key, variable in _variables_of(part).items():
                    if key not in self._first:
                        self._first[key] = variable, (checksum := _Checksum(variable.get()))
                        waiting += checksum.parts
                        homes |= checksum.homes
        self._homes = homes | {module_of(part) for part in waiting if id(part) not in seen}

    @property
    def libraries(self) -> set[str]:
        """The other packages that this code refers to, and in which it may keep state."""
        loaded = {top_of(name) for name in self._homes if not is_users_module(name, self._packages)}
        named = {name for part in self._parts for name in _packages_named_in(part)}
        return (loaded | {name for name in named if not self._is_copied(name)}) - _FORGETFUL

    @property
    def is_salted(self) -> bool:
        """Whether it may depend on the hash of a text, which Python salts anew in each process."""
        return any(map(_hashes, self._parts))

    def _is_copied(self, module: str) -> bool:
        return module in sys.modules and is_users_module(module, self._packages)

    def _changed(self) -> Iterator[tuple[tuple[int, str], _Variable]]:
        now = {key: variable for part in self._parts for key, variable in _variables_of(part).items()}
        for key, variable in now.items():
            if key not in self._first or not self._fits(key, variable.get()):
                yield key, variable

    def _fits(self, key: tuple[int, str], value: object) -> bool:
        first = self._first[key][1]
        return _Checksum(value, first.size).value == first.value

    def have_changed(self) -> bool:
        """Once they have, they count as changed for good."""
        self._have_changed = self._have_changed or any(self._changed())
        return self._have_changed


class UntouchedCode(Variables):
    """Makes copies of the code as it would be if no run had called it.

    Caches of `functools` are empty in them. A variable that an earlier run has changed is as that run found it,
    unless the user has changed it since. One that cannot be copied, such as an open file, is shared.
    """

    def __init__(self, classes: Sequence[type], packages: Collection[str] = ()) -> None:
        super().__init__(classes, packages)
        self._before: dict[tuple[int, str], tuple[object, object]] = {}  # a variable's value, and a copy of it
        self._shared: dict[int, object] = {}
        self._inherited: dict[tuple[int, str], _Change] = {}
        memo: dict[int, object] = {}
        for key, (variable, checksum) in self._first.items():
            value, change = variable.get(), _changes.get(key)
            if change and _Checksum(value, change.limit).value == change.checksum_after:
                self._inherited[key] = change
            elif not checksum.is_whole and not _can_be_sent(value):
                self._shared[id(value)] = value
            elif not isinstance(value, _Part):
                with suppress(Exception):
                    self._before[key] = value, deepcopy(value, memo)
        self._have_changed = bool(self._inherited)
        present = [(change.variable, change.variable.get()) for change in self._inherited.values()]
        try:
            for change in self._inherited.values():
                change.variable.set(change.before)
            modules = {name: part for part in self._parts if sys.modules.get(name := part.__name__) is part}
            self._untouched = copied(({id(kind): kind for kind in classes}, modules), self._shared, packages)
        finally:
            for variable, value in present:
                variable.set(value)

    def copies(self) -> tuple[dict[int, type], dict[str, ModuleType]]:
        """A new copy of each class, by the id of its original, and of the modules that they use, by name."""
        return copied(self._untouched, self._shared, self._packages)

    def note_changes(self) -> None:
        """To be called when the run ends, for the runs that follow."""
        changed = {key: (change.variable, change.before) for key, change in self._inherited.items()}
        for key, variable in self._changed():
            if key not in self._first:
                changed[key] = variable, _ABSENT
            elif key in self._before:
                value, copy = self._before[key]
                changed[key] = variable, value if self._fits(key, value) else copy
        for key, (variable, before) in changed.items():
            limit = _Checksum(before).size + _ALLOWANCE
            _changes[key] = _Change(variable, before, limit, _Checksum(variable.get(), limit).value)


def _can_be_sent(value: object) -> bool:
    with suppress(InputError):
        return bool(by_value(value))
    return False
