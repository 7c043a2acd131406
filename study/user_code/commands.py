"""Users' programs in a study: finding the one that a command names, and the files that belong to it. None is run."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from coseed.config.sections import Runtime
from coseed.errors import InputError
from coseed.runtime.programs import Command, checksum


def _check_program(name: str, folder: Path, key: str) -> None:
    file, is_path = folder / name, os.sep in name
    if shutil.which(file if is_path else name):
        return
    if os.path.isfile(file):
        if os.access(file, os.X_OK):
            raise InputError(f'{key}: {name!r} is not on the PATH. For the one beside the study, write "./{name}".')
        raise InputError(f"{key}: {file} is not executable. Name its interpreter first, or run `chmod +x` on it.")
    if " " in name:
        raise InputError(f"{key}: there is no program {name!r}. No shell reads a command, so list each word apart.")
    if is_path:
        raise InputError(f"{key}: there is no program {file}. Build it, or give its path from the study file.")
    raise InputError(f"{key}: there is no {name!r} on the PATH. Install it, or give its path from the study file.")


def find_command(words: Sequence[str], folder: Path, runtime: Runtime, key: str) -> Command:
    """A program on the PATH is installed, like a library, and so its file does not count."""
    if runtime.address is None:  # or else only the nodes need have it
        _check_program(words[0], folder, key)
    named = (str(folder / word) for word in words[os.sep not in words[0] :])
    files = {file: checksum(file) for file in named if os.path.isfile(file)}
    return Command(tuple(words), str(folder), files, runtime.deadline)
