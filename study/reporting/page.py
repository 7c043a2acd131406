"""Writing the report into a results folder."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from coseed.analysis.comparisons import advice
from coseed.analysis.results import REPORT, SHEETS, ArmResult, Results
from coseed.analysis.summary import up_to_date
from coseed.formatting import printable
from coseed.reporting import sheets, tables
from coseed.reporting.charts import draw, featured, spelt_out
from coseed.reporting.drawing import Chart
from coseed.storage.manifest import Manifest


def _page(results: Results, arms: Sequence[ArmResult], charts: Sequence[Chart], pictures: Mapping[str, bytes]) -> str:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return template.from_string(source).render(
        name=printable(results.study["name"]),
        headline=tables.headline(results),
        versions=results.study["versions"],
        noun=tables.NOUNS[results.arms[0].summary["growth"]["of"]],
        warnings=tables.warnings(results),
        notes={printable(mark): place for mark, place in tables.notes(results).items()},
        costs=tables.costs(results, [arm for arm in results if not arm.summary["apart"]]),
        apart=tables.costs(results, [arm for arm in results if arm.summary["apart"]]),
        comparisons=tables.comparisons(results),
        glossary=tables.glossary(results.arms),
        advice=advice(results.summary["comparisons"]),
        grid=tables.grid(results),
        baseline=printable(results.arms[0].variant),
        agreement=tables.agreement(results),
        unanimous=all(arm.summary.get("disagreed") == 0 for arm in results),
        running=tables.running(results),
        spelt_out=spelt_out(results),
        shown=len(arms),
        total=len(results.arms),
        charts=[(chart, b64encode(pictures[chart.name]).decode()) for chart in charts],
    )


def write_report(results: Results, folder: Path, names: Sequence[str] = ()) -> Path:
    """The page goes last, so that a folder that has one has the rest too. No file of the user's is replaced."""
    results = up_to_date(results)
    arms, manifest = featured(results, names), Manifest(folder)
    charts = draw(results, arms)
    figures = {f"figures/{chart.name}.{suffix}": chart.render(suffix) for chart in charts for suffix in ("png", "pdf")}
    manifest.check_writable([*SHEETS, *figures, REPORT])
    for name, write in zip(SHEETS, (sheets.write_summary, sheets.write_curves), strict=True):
        with manifest.writing(name) as file:
            write(results, file)
    for name, data in figures.items():
        manifest.write(name, data)
    pictures = {chart.name: figures[f"figures/{chart.name}.png"] for chart in charts}
    manifest.write(REPORT, _page(results, arms, charts, pictures).encode())
    return folder / REPORT
