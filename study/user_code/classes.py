"""Users' classes in a study: finding the one that "module:Class" names, and checking its options."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from importlib import import_module
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from coseed.config.errors import suggestion
from coseed.errors import InputError
from coseed.runtime.user_code.sources import current_sources, top_of
from coseed.user_code.modules import UsersCode


def _import(module: str, folder: Path) -> ModuleType:
    """Outside a run, the modules are read for this import alone."""
    sources = current_sources()
    with nullcontext() if sources and sources.folder == str(folder) else UsersCode(f"{module}:_", folder).imported():
        loaded, top = import_module(module), top_of(module)
        beside = PathFinder.find_spec(top, [str(folder)])
        file = getattr(sys.modules[top], "__file__", None)
        if beside and beside.origin and not (file and Path(file).resolve() == Path(beside.origin).resolve()):
            raise ImportError(f"Python has already loaded another module named {top}; rename {beside.origin}")
        return loaded


def find_module(module: str, folder: Path, key: str) -> ModuleType:
    """It may stand beside the study file."""
    try:
        return sys.modules[module] if module == "__main__" else _import(module, folder)
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        remedy = f"Put it in {folder}, or install it." if missing else "Mend the module."
        raise InputError(f"{key}: cannot import {module} ({type(error).__name__}: {error}). {remedy}") from error


def find_object(reference: str, folder: Path, key: str, what: str, fits: Callable[[object], bool]) -> Any:
    """What "module:name" names. It must be such a thing as `what` says in words and `fits` tests."""
    module, _, name = reference.rpartition(":")
    loaded = find_module(module := module.removesuffix(".py"), folder, key)
    try:
        found = attrgetter(name)(loaded)
    except AttributeError:
        if module == "__main__" or "<locals>" in name:
            raise InputError(
                f"{key}: {name} was defined in a script, a notebook or a function. Call coseed.resume where it is "
                f"defined at the top level; a {what} in a module of its own can be resumed from anywhere."
            ) from None
        others = [n for n, value in vars(loaded).items() if fits(value)]
        hint = suggestion(name, others) if others else "Define it there."
        raise InputError(f"{key}: {module} has no {what} {name!r}. {hint}") from None
    if not fits(found):
        raise InputError(f"{key}: {reference} is a {type(found).__name__}. Name a {what}.")
    return found


def find_class(reference: str | type, folder: Path, key: str) -> type:
    """The class itself, or the one that "module:Class" names."""
    return reference if isinstance(reference, type) else find_object(reference, folder, key, "class", inspect.isclass)


def check_options(kind: type, options: Mapping[str, object], key: str, name: str, first: str = "") -> None:
    """That `kind(first, **options)` fits the signature. `key` is the table that holds the name and the options."""
    parameters = list(inspect.signature(kind).parameters.values())
    kinds = [one.kind for one in parameters]
    if first and (not kinds or kinds[0] in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)):
        raise InputError(f"{key}.name: {name} cannot be built. Give it __init__(self, {first}, ...).")
    named = [one for one in parameters[bool(first) :] if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    names = [one.name for one in named]
    for option in options:
        if option not in names and inspect.Parameter.VAR_KEYWORD not in kinds:
            hint = suggestion(option, names) if names else "It takes none; remove it."
            raise InputError(f"{key}.options.{option}: {name} has no such option. {hint}")
    for one in named:
        if one.default is one.empty and one.name not in options:
            raise InputError(f"{key}.options.{one.name}: {name} requires this option. Add it.")
