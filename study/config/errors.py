"""The parts of a message about bad input: the key to blame, the name that was meant, and remedies for bad TOML."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

# Most text that is not TOML follows the habits of MATLAB or Python.
_REMEDIES = {
    r"[\u00a0\u201c\u201d]": "Replace the no-break spaces or curly quotes with plain ones.",
    r'"[^"]*\\': "Write a path with / in place of each backslash.",
    r"\[[^\]\"']*(;|\d\s+-?\.?\d)|\w\(": "Write a matrix as rows of numbers with commas, like [[1, 0.1], [0, 1]].",
    r"[=\[,\s-]\.\d|\d\.\s*([,\]]|$)": "Write a digit on each side of a decimal point, as in 0.5 and 1.0.",
    r"\b(True|False)\b": "Write true and false in lower case.",
    r"\d\s*(\*|/|\^)\s*\d": "Write the number itself, since nothing is calculated.",
    r"%": "Begin a comment with #.",
    r";\s*$": "Remove the semicolon.",
    r"\{[^=]*:": "Write a table like { key = 1 }.",
    r"=\s*[A-Za-z]": "Put text in quotes.",
}


class BadKeyError(ValueError):
    """Raised by a section's validator, to blame one of its keys rather than the whole section."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def suggestion(word: str, choices: Sequence[str]) -> str:
    close = get_close_matches(word, choices, 1) or [choice for choice in choices if choice.lower() == word.lower()]
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def remedy_for(line: str) -> str:
    code = line.partition("#")[0][:1_000]
    found = (remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, code))
    return next(found, "Check the brackets, commas and quotes.")


def explain(text: str, error: Exception) -> str:
    """The parser's complaint about a file, with the remedy for the line that it names."""
    if re.match("Cannot (overwrite|declare)", str(error)):
        return f"{error}. Give each key and each table once; a table that repeats is written like [[known]]."
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return f"{error}. {remedy_for(line)}"
