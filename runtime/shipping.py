"""Packing factories for other processes, together with the user's code that they refer to.

This is pickle, so it travels only over Ray's authenticated calls and a worker's private pipe.
"""

import io
import marshal
import os
import re
import site
import sys
import sysconfig
import threading
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from coseed.runtime.errors import InputError

_registry_lock = threading.Lock()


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


@cache
def is_users_own(name: str, module: ModuleType) -> bool:
    file = vars(module).get("__file__") or ""
    ours = name.partition(".")[0] in ("coseed", "__main__", "__mp_main__")
    return not ours and module.__name__ == name and file.endswith(".py") and not file.startswith(_installed())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle would drop the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def ship(value: Any) -> bytes:
    """Pickle `value`. Code that is not installed goes by value, since another node may not have its file."""
    with _registry_lock:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and is_users_own(name, module) and name not in already
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(buffer := io.BytesIO()).dump(value)
            return buffer.getvalue()
        except Exception as error:
            raise InputError(
                f"an agent or a plant cannot be sent to its process: {error}. "
                "Make open files, locks and the like in its __init__, not before."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def unship(data: bytes) -> Any:
    return cloudpickle.loads(data)
