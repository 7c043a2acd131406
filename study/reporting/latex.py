"""The tables of costs as LaTeX. They need the package booktabs, and compile with any engine and font encoding."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from textwrap import wrap

from coseed.analysis.results import ArmResult, Results
from coseed.analysis.summary import ArmSummary, StudySummary
from coseed.analysis.text_tables import SHARE_RUINED, TextTables
from coseed.formatting import UNKNOWN, Row, printable

FIRST_LINE = r"% Written by coseed. It needs \usepackage{booktabs}."
_MOST_ROWS = 14  # a float cannot run over a page
_NAME_WIDTH = 24  # characters in a line
_LEFT_OUT = ("mean ", SHARE_RUINED)  # so that the rest fits a page's width
_TEXT_WIDTH = 345  # points, in the class article at 10 points
_CHARACTER, _GAP = 4.3, 4  # points: a digit's width with a margin, and the least space between columns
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


def _width(text: str) -> float:
    """In points, on the safe side. Numbers are taken as they are set, and wide signs count for more."""
    shown = re.sub(r"(?<=\d)e(?=-?\d)", "·10", text)
    return _CHARACTER * sum(0.6 if c in " .,[]·iljft" else 1.7 if c in "-%#=∞mw" or c.isupper() else 1 for c in shown)


def _side_by_side(rows: Sequence[Row], headings: Sequence[str]) -> list[Sequence[str]]:
    """The headings, in as many groups as it takes for each to fit a page's width beside the arms' names."""
    names = [line for row in rows for line in wrap(row["arm"].value, _NAME_WIDTH)]
    columns = [[*each.rsplit(" ", 1), *(text for row in rows for text in row[each])] for each in headings]
    if sum(max(map(_width, texts)) + _GAP for texts in (names, *columns)) - _GAP <= _TEXT_WIDTH or len(headings) == 1:
        return [headings]
    half = len(headings) // 2
    return _side_by_side(rows, headings[:half]) + _side_by_side(rows, headings[half:])


def _tabular(rows: Sequence[Row], headings: Sequence[str]) -> Iterator[str]:
    yield rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'r' * len(headings)}@{{}}}}"
    yield r"\toprule"
    yield " & ".join(["arm", *(_stacked(each.rsplit(" ", 1), "b") for each in headings)]) + r" \\"
    yield r"\midrule"
    for row in rows:
        label = _stacked(list(map(escaped, wrap(row["arm"].value, _NAME_WIDTH))), "t", "l")
        yield " & ".join([label, *(_cell(*row[each]) for each in headings)]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular*}"


def _float(caption: str, rows: Sequence[Row], headings: Sequence[str], notes: Sequence[str]) -> str:
    look = rf"\smallskip\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}"
    head = [r"\begin{table*}", rf"\caption{{{escaped(caption)}}}", look]
    foot = [rf"\par\smallskip\raggedright {escaped(note)}." for note in notes]
    return "\n".join([*head, *_tabular(rows, headings), *foot, r"\end{table*}", ""])


def _notes(tables: TextTables, arms: Sequence[ArmSummary], rows: Sequence[Row]) -> list[str]:
    """What the swept values and the marks of these rows mean."""
    names = {row["arm"] for row in rows}
    listed = [arm for arm in arms if tables.name(arm) in names]
    marks = (f"({place}) {mark}" for mark, place in tables.notes.items() if any(mark in arm.marks for arm in listed))
    return [*tables.swept(listed), *marks]


def latex_tables(results: Results, arms: Sequence[ArmResult]) -> str:
    """A float for each thing that these arms are scored against, or several if they or their columns are many."""
    summaries, floats = [arm.summary for arm in arms], []
    tables = TextTables(results.family, StudySummary(arms=summaries, comparisons=[]), results.study.arms)
    for title, rows in tables.costs(summaries).items():
        sentences = [f"{results.study.name}: {tables.headline()}", title, "Brackets are 95% intervals."]
        caption = ". ".join(filter(None, sentences))
        parts = [rows[first : first + _MOST_ROWS] for first in range(0, len(rows), _MOST_ROWS)]
        _, *headings = (each for each in rows[0] if not each.startswith(_LEFT_OUT))
        groups = _side_by_side(rows, headings)
        end = "\\clearpage\n" * (len(parts) * len(groups) > 9)  # LaTeX holds back only a few dozen floats
        for part in parts:
            notes = _notes(tables, summaries, part)
            floats += [_float(caption, part, group, notes) + end for group in groups]
    return "\n".join([FIRST_LINE, *floats])
