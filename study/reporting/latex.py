"""The tables of costs as LaTeX. They need the package booktabs, and compile with any engine and font encoding."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from textwrap import wrap

from coseed.analysis.results import ArmResult, Results
from coseed.analysis.summary import StudySummary
from coseed.analysis.text_tables import SHARE_RUINED, TextTables
from coseed.formatting import UNKNOWN, Row, printable

FIRST_LINE = r"% Written by coseed. It needs \usepackage{booktabs}."
_MOST_ROWS = 14  # a float cannot run over a page
_NAME_WIDTH = 24  # characters in a line
_LEFT_OUT = ("mean ", SHARE_RUINED)  # so that the rest fits a page's width
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030a": "r", "\u030c": "v"}
_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: sign for sign in "°µ±²³·ßæÆøØłŁçÇ€…\N{EN DASH}\N{EM DASH}\N{MULTIPLICATION SIGN}"},
    **{
        unicodedata.lookup(f"GREEK {case} LETTER {name.replace('mbda', 'mda')}"): f"$\\{name}$"
        for case, names in (("SMALL", _GREEK), ("CAPITAL", _CAPITALS))
        for name in names.split()
    },
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "∞": r"$\infty$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
}
_NUMBER = re.compile(r"(-?∞|-?\d+(?:[.,]\d+)*(?:e-?\d+)?)")


def _character(sign: str) -> str:
    if sign in _SYMBOLS or sign.isascii():
        return _SYMBOLS.get(sign, sign)
    parts = unicodedata.normalize("NFD", sign)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return escaped(ascii(sign)[1:-1])  # pdfLaTeX would stop at it


def escaped(text: str) -> str:
    """A user's text, which LaTeX then shows as it is. A character that its fonts lack is spelt as Python does."""
    signs = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return re.sub(r"([-,])(?=\1)", r"\1{}", signs)  # no ligatures


def _formula(number: str) -> str:
    digits, _, power = number.replace("∞", r"\infty").replace(",", "{,}").partition("e")
    return f"${digits}{{\\cdot}}10^{{{power}}}$" if power else f"${digits}$"


def _numbers(text: str) -> str:
    """A cell's text, with its numbers set as formulas."""
    parts = enumerate(_NUMBER.split(text))
    return "--" if text == UNKNOWN else "".join(_formula(part) if odd % 2 else escaped(part) for odd, part in parts)


def _stacked(lines: Sequence[str], place: str, side: str = "r") -> str:
    """Lines in one cell. The braces keep a leading [ or * from the command before it."""
    body = r"\\".join(f"{{{line}}}" for line in lines)
    return f"\\begin{{tabular}}[{place}]{{@{{}}{side}@{{}}}}{body}\\end{{tabular}}" if len(lines) > 1 else body


def _cell(value: str, detail: str) -> str:
    return _stacked([_numbers(value), rf"\scriptsize {_numbers(detail)}"], "t") if detail else _numbers(value)


def _tabular(rows: Sequence[Row]) -> Iterator[str]:
    name, *others = rows[0]
    headings = [each for each in others if not each.startswith(_LEFT_OUT)]
    yield rf"\begin{{tabular}}{{@{{}}l{'r' * len(headings)}@{{}}}}"
    yield r"\toprule"
    yield " & ".join([name, *(_stacked(each.rsplit(" ", 1), "b") for each in headings)]) + r" \\"
    yield r"\midrule"
    for row in rows:
        label = _stacked(list(map(escaped, wrap(row[name].value, _NAME_WIDTH))), "t", "l")
        yield " & ".join([label, *(_cell(*row[each]) for each in headings)]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _float(caption: str, rows: Sequence[Row], notes: Sequence[str]) -> str:
    look = r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}"
    head = [r"\begin{table*}", rf"\caption{{{escaped(caption)}}}", look]
    foot = [rf"\par\smallskip\raggedright {escaped(note)}." for note in notes]
    return "\n".join([*head, *_tabular(rows), *foot, r"\end{table*}", ""])


def _notes(tables: TextTables, rows: Sequence[Row]) -> list[str]:
    """What the marks of these rows mean."""
    names = [row["arm"].value for row in rows]
    return [f"({place}) {mark}" for mark, place in tables.notes.items() if any(f"({place})" in name for name in names)]


def latex_tables(results: Results, arms: Sequence[ArmResult]) -> str:
    """A float for each thing that these arms are scored against, or several if they are many."""
    summaries, floats = [arm.summary for arm in arms], []
    tables = TextTables(results.family, StudySummary(arms=summaries, comparisons=[]))
    for title, rows in tables.costs(summaries).items():
        sentences = [f"{results.study.name}: {tables.headline()}", title, "Brackets are 95% intervals."]
        caption = ". ".join(filter(None, sentences))
        parts = [rows[first : first + _MOST_ROWS] for first in range(0, len(rows), _MOST_ROWS)]
        # LaTeX holds back only a few dozen floats.
        floats += [_float(caption, part, _notes(tables, part)) + "\\clearpage\n" * (len(parts) > 9) for part in parts]
    return "\n".join([FIRST_LINE, *floats])
