"""Packing factories for other processes, together with the user's code that they refer to.

This is pickle, so it travels only over Ray's authenticated calls and a worker's private pipe.
"""

import atexit
import io
import marshal
import pickle
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from operator import getitem
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from coseed.errors import InputError
from coseed.runtime.user_code.sources import current_sources, importing_from, is_users_own, top_of

_registry_lock = threading.Lock()
_received = ExitStack()  # the modules of the run that this process last worked for
atexit.register(_received.close)  # later, Python has taken its import system apart


def _goes_by_value(name: str, module: Any) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return is_users_own(name, file) and module.__name__ == name and str(file).endswith(".py")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    substitutes: Mapping[type, type] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and self.substitutes.get(value, value) is not value:
            return getitem, ([self.substitutes[value]], 0)
        if type(value) is CodeType:  # cloudpickle would drop the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value, 2),)  # later versions vary with reference counts
        recipe = super().reducer_override(value)
        if isinstance(value, type) and isinstance(recipe, tuple):
            # Under its tracking number, a class would be merged with an earlier copy, and keep that one's state.
            parts = [
                None if isinstance(part, str) and re.fullmatch("[0-9a-f]{32}", part) else part for part in recipe[1]
            ]
            return recipe[0], tuple(parts), *recipe[2:]
        return recipe


def by_value(value: Any, substitutes: Mapping[type, type] | None = None) -> bytes:
    dump(value, buffer := io.BytesIO(), substitutes)
    return buffer.getvalue()


def dump(value: Any, file: Any, substitutes: Mapping[type, type] | None = None) -> None:
    """Pickle `value`. Code that is not installed goes by value, since another node may not have its file."""
    with _registry_lock:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module for name, module in list(sys.modules.items()) if _goes_by_value(name, module) and name not in already
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickler = _Pickler(file)
            pickler.substitutes = substitutes or {}
            pickler.dump(value)
        except Exception as error:
            raise InputError(
                f"an agent or a plant cannot be sent to its process: {error}. "
                "Make open files, locks and the like in its __init__, not before."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def copied(value: Any, substitutes: Mapping[type, type] | None = None) -> Any:
    """With classes and variables of its own, so that what it does leaves no trace in the user's.

    If they can be copied too, `substitutes` take the place of some classes.
    """
    try:
        return pickle.loads(by_value(value, substitutes))
    except Exception:  # the `local` engine also runs code that cannot be pickled
        return copied(value) if substitutes else value


def ship(value: Any) -> bytes:
    """`value`, and the text of the run's modules, for what its code imports only when it runs."""
    return pickle.dumps((current_sources(), by_value(value)))


def unship(data: bytes) -> Any:
    """A process that is reused for another run forgets the last run's modules."""
    sources, value = pickle.loads(data)
    if sources != current_sources():
        _received.close()
        if sources:
            _received.enter_context(importing_from(sources, set(map(top_of, sources.modules))))
    return pickle.loads(value)
