"""Which files a report may write, and which of a folder's files are coseed's if it has lost its manifest."""

import math
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from coseed.analysis.opening import read_results, up_to_date
from coseed.errors import InputError
from coseed.family import family_of
from coseed.reporting.csv_files import CSV_WRITERS
from coseed.reporting.latex import FIRST_LINE
from coseed.storage.files import is_plain
from coseed.storage.layout import FIGURE_FORMATS, REPORT, SUMMARY_TEX, column_file, figure_file
from coseed.storage.stored_study import StoredStudy, read_study, run_files

SIGNATURE = "drawn by coseed"  # in the metadata of a report's figures
UNDER_WAY = "under-way"  # the figure that only an unfinished run has
_COPYING_SECONDS = 5  # a folder that is copied gets new times, in any order
_DRAWING_SECONDS = 30  # from a report's middle figure to its last


def _figure_names(study: StoredStudy, *, many: bool = True, swept: bool = True, grid: bool = True) -> list[str]:
    family = family_of(study.arms[0].spec.kind)
    names = ["regret", "growth", *family.figure_names] + ["arms"] * many + ["sweep"] * swept
    return names + ["heat-map", *family.heat_map_names] * grid


def _figure_files(names: Iterable[str]) -> list[str]:
    return [figure_file(name, suffix) for name in names for suffix in FIGURE_FORMATS]


def report_files(study: StoredStudy) -> list[str]:
    """All that the report of this study may write unasked. Some figures depend on the results."""
    arms = study.arms
    swept = sum(len({repr(arm.sweep[key]) for arm in arms}) > 1 for key in arms[0].sweep)
    is_grid = swept + (len({arm.variant for arm in arms}) > 1) > 1
    figures = _figure_names(study, many=len(arms) > 3, swept=swept > 0, grid=is_grid)
    return [*CSV_WRITERS, SUMMARY_TEX, REPORT, *_figure_files(figures)]


def unlisted_files(folder: Path) -> list[str]:
    """The files of a run that left no manifest, as far as their names, contents and times tell."""
    try:
        study = read_study(folder)
        names, figures = (
            [name for name in run_files(study) if is_plain(folder / name)],
            [*_figure_names(study), UNDER_WAY],
        )
    except (InputError, AttributeError, LookupError, TypeError):
        return []
    drawings = _unedited_drawings(folder, [*_figure_files(figures), *map(column_file, figures)])
    names += [SUMMARY_TEX] * _is_unedited_latex(folder, REPORT in drawings)
    return names + drawings + [name for name in CSV_WRITERS if _is_unedited_csv(folder, name, REPORT in drawings)]


def _is_no_newer(file: Path, page: Path) -> bool:
    return file.stat().st_mtime <= page.stat().st_mtime + _COPYING_SECONDS


def _is_unedited_latex(folder: Path, has_page: bool) -> bool:
    """As for a CSV file. Earlier versions wrote none, so one without our first line is the user's."""
    if not is_plain(file := folder / SUMMARY_TEX) or not file.read_bytes().startswith(FIRST_LINE.encode()):
        return False
    try:
        return file.read_bytes() == up_to_date(read_results(folder)).latex().encode()
    except (InputError, AttributeError, KeyError):
        return has_page and _is_no_newer(file, folder / REPORT)


def _is_unedited_csv(folder: Path, name: str, has_page: bool) -> bool:
    """Whether it comes out the same when it is written again or, if its source is lost, is no newer than the page."""
    if not is_plain(file := folder / name):
        return False
    try:
        CSV_WRITERS[name](read_results(folder), again := BytesIO())
    except (InputError, AttributeError, KeyError):
        return has_page and _is_no_newer(file, folder / REPORT)
    return file.read_bytes() == again.getvalue()


def _unedited_drawings(folder: Path, figures: Iterable[str]) -> list[str]:
    """The figures and the page whose times agree. They are written in one go, so what is out of step was edited."""
    texts = {name: (folder / name).read_bytes() for name in (*figures, REPORT) if is_plain(folder / name)}
    times = {name: (folder / name).stat().st_mtime for name in texts}
    signed = [name for name in texts if name != REPORT and SIGNATURE.encode() in texts[name]]
    middle = sorted(times[name] for name in signed)[(len(signed) - 1) // 2] if signed else 0.0
    end = min(middle + _DRAWING_SECONDS, times.get(REPORT, math.inf) + _COPYING_SECONDS)
    ours = [name for name in signed if times[name] <= end]
    page = texts.get(REPORT, b"")
    is_whole = " · coseed</title>".encode() in page and page.rstrip().endswith(b"</footer>\n</body>\n</html>")
    return ours + [REPORT] * (is_whole and any(times[REPORT] <= times[name] + _COPYING_SECONDS for name in ours))
