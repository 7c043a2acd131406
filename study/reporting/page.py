"""Writing the report into a results folder."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from coseed.analysis.results import ArmResult, Results, tables_of
from coseed.formatting import printable
from coseed.reporting.charts import draw, featured, spelt_out
from coseed.reporting.csv_files import CSV_WRITERS
from coseed.reporting.drawing import Chart
from coseed.reporting.ownership import unlisted_files
from coseed.storage.layout import FIGURE_FORMATS, REPORT, SUMMARY_TEX, column_file, figure_file
from coseed.storage.manifest import Manifest


def _page(results: Results, arms: Sequence[ArmResult], charts: Sequence[Chart], figures: Mapping[str, bytes]) -> str:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return template.from_string(source).render(
        study=results.study,
        arms=results.summary.arms,
        tables=tables_of(results),
        additions=results.family.page_additions(results),
        printable=printable,
        spelt_out=spelt_out(results),
        shown=len(arms),
        charts=[(chart, b64encode(figures[figure_file(chart.name, "png")]).decode()) for chart in charts],
    )


def write_report(results: Results, folder: Path, names: Sequence[str] = (), column: bool = False) -> Path:
    """Write the report, with curves for the arms of these names. No file of the user's is replaced."""
    arms, manifest = featured(results, names), Manifest(folder, unlisted_files)
    charts = draw(results, arms)
    figures = {figure_file(chart.name, suffix): chart.render(suffix) for chart in charts for suffix in FIGURE_FORMATS}
    files = figures | {SUMMARY_TEX: results.latex().encode()}
    if column:
        files |= {column_file(chart.name): chart.render("pdf") for chart in draw(results, arms, column=True)}
    manifest.check_writable([*CSV_WRITERS, *files, REPORT])
    for name, write in CSV_WRITERS.items():
        with manifest.writing(name) as file:
            write(results, file)
    for name, data in files.items():
        manifest.write(name, data)
    # The page goes last, so that a folder that has one has the rest too.
    manifest.write(REPORT, _page(results, arms, charts, figures).encode())
    return folder / REPORT
