"""Writing the report into a results folder."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from coseed.analysis.results import ArmResult, Results, tables_of
from coseed.errors import InputError
from coseed.family import PageAdditions
from coseed.formatting import printable
from coseed.reporting.charts import draw, featured, spelt_out
from coseed.reporting.csv_files import CSV_WRITERS
from coseed.reporting.drawing import Chart
from coseed.reporting.ownership import unlisted_files
from coseed.storage.layout import FIGURE_FORMATS, REPORT, SUMMARY, SUMMARY_TEX, column_file, figure_file
from coseed.storage.manifest import Manifest
from coseed.storage.stored_study import read_study


def _page(results: Results, arms: Sequence[ArmResult], charts: Sequence[Chart], figures: Mapping[str, bytes]) -> str:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return template.from_string(source).render(
        study=results.study,
        arms=results.summary.arms,
        tables=tables_of(results),
        additions=results.family.page_additions(results) if results.arms else PageAdditions(),
        printable=printable,
        spelt_out=spelt_out(results),
        shown=len(arms),
        charts=[(chart, b64encode(figures[figure_file(chart.name, "png")]).decode()) for chart in charts],
    )


def write_report(results: Results, folder: Path, names: Sequence[str] = (), column: bool = False) -> Path:
    """Write the report, with curves for the arms of these names. No file of the user's is replaced.

    An unfinished run gets only the page and the figures, since nothing in the other files would say what they lack.
    """
    arms, manifest = featured(results, names), Manifest(folder, unlisted_files)
    charts = draw(results, arms)
    figures = {figure_file(chart.name, suffix): chart.render(suffix) for chart in charts for suffix in FIGURE_FORMATS}
    tables = {} if results.missing else CSV_WRITERS
    files = figures | ({SUMMARY_TEX: results.latex().encode()} if tables else {})
    if column:
        files |= {column_file(chart.name): chart.render("pdf") for chart in draw(results, arms, column=True)}
    files[REPORT] = _page(results, arms, charts, figures).encode()  # last, so that a folder with it has the rest too
    with manifest.alone():
        if results.missing and (
            (folder / SUMMARY).exists() or read_study(folder).get("seal") != results.study.get("seal")
        ):
            raise InputError(f"{folder}: the run has ended while it was drawn, and writes its own report. Open that.")
        manifest.check_writable([*tables, *files])
        for name, write in tables.items():
            with manifest.writing(name) as file:
                write(results, file)
        for name, data in files.items():
            manifest.write(name, data)
    return folder / REPORT
