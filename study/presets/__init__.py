"""Ready-made studies. Each is a commented file whose first line says what it is."""

from functools import cache
from pathlib import Path

from coseed.errors import InputError


@cache
def presets() -> dict[str, Path]:
    """The file of each preset, by its name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)}


def preset_text(name: str) -> str:
    """The study file of a preset."""
    if name not in presets():
        raise InputError(f"{name}: there is no such preset. Choose from: {', '.join(presets())}.")
    return presets()[name].read_text(encoding="utf-8")
