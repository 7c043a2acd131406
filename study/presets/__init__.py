"""Ready-made studies. Each is a commented file whose first line says what it is."""

import re
from pathlib import Path

from coseed.errors import InputError


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)}


def _as_arm(line: re.Match[str]) -> str:
    """The systems of the preset that a line "# plant: NAME" names, as an arm of that name."""
    text = preset_text(line[1])
    return (
        re.sub(r"^\[+(?=[a-z])", rf"\g<0>arms.{line[1]}.", text[text.index("[unknown]") :], flags=re.MULTILINE) + "\n"
    )


def preset_text(name: str) -> str:
    if name not in presets():
        raise InputError(f"{name}: there is no such preset. Choose from: {', '.join(presets())}.")
    return re.sub(r"^# plant: (\S+)\n", _as_arm, presets()[name].read_text(encoding="utf-8"), flags=re.MULTILINE)
