"""Remedies for text that is not TOML. Most such text follows the habits of MATLAB or Python."""

import re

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
