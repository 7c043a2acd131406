"""Writing the report into a results folder."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from coseed import tables
from coseed.files import atomic, write_bytes
from coseed.phrases import printable
from coseed.reporting import sheets
from coseed.reporting.charts import draw, featured
from coseed.reporting.drawing import Chart
from coseed.results import REPORT, ArmResult, Results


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
        grid=tables.grid(results),
        baseline=printable(results.arms[0].variant),
        agreement=tables.agreement(results),
        unanimous=all(arm.summary.get("disagreed") == 0 for arm in results),
        running=tables.running(results),
        shown=len(arms),
        total=len(results.arms),
        charts=[(chart, b64encode(pictures[chart.name]).decode()) for chart in charts],
    )


def write_report(results: Results, folder: Path, names: Sequence[str] = ()) -> Path:
    """The page goes last, so that a folder that has one has the rest too."""
    arms = featured(results, names)
    for name, write in (("summary.csv", sheets.write_summary), ("curves.csv", sheets.write_curves)):
        with atomic(folder / name) as file:
            write(results, file)
    charts = draw(results, arms)
    pictures = {chart.name: chart.render("png") for chart in charts}
    for chart in charts:
        write_bytes(folder / "figures" / f"{chart.name}.png", pictures[chart.name])
        write_bytes(folder / "figures" / f"{chart.name}.pdf", chart.render("pdf"))
    write_bytes(folder / REPORT, _page(results, arms, charts, pictures).encode())
    return folder / REPORT
