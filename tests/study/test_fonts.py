"""Figures embed TrueType fonts, and draw any name or spell it out."""

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, get_data_path

import coseed
from tests.lq_studies import papers_study

pytestmark = pytest.mark.filterwarnings("error")  # Matplotlib warns of each box that it draws


def font_with_one_character(path, truetype):
    builder, names = FontBuilder(1_000, isTTF=truetype), [".notdef", "han"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord("漢"): "han"})
    pen = TTGlyphPen(None) if truetype else T2CharStringPen(1_000, None)
    pen.moveTo((0, 0))
    pen.lineTo((900, 0))
    pen.lineTo((0, 700))
    pen.closePath()
    if truetype:
        builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    else:
        builder.setupCFF(path.stem, {}, dict.fromkeys(names, pen.getCharString()), {})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1_000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": path.stem, "styleName": "Regular", "psName": path.stem})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("font", "shown"), [("Outlines.ttf", "漢"), ("Curves.otf", r"\u6f22")])
def test_a_name_is_drawn_with_an_installed_truetype_font_or_else_spelt_out(tmp_path, monkeypatch, font, shown):
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [each for each in manager.ttflist if get_data_path() in each.fname])
    manager.addfont(font_with_one_character(tmp_path / font, font.endswith("ttf")))
    results = coseed.run(
        papers_study({"record.disagreement": False}, horizon=5) | {"arms": {"é漢字": {}}}, out=tmp_path / "run"
    )
    (legend,) = results.figures()["regret"].figure.legends
    assert legend.texts[0].get_text() == rf"é{shown}\u5b57"
    page, pdf = (results.path / "report.html").read_text(), (results.path / "figures/regret.pdf").read_bytes()
    assert r"\u5b57 for 字" in page and (r"\u6f22 for 漢" in page) == (shown != "漢")
    assert b"/CIDFontType2" in pdf and b"/Type3" not in pdf and (b"Outlines" in pdf) == (shown == "漢")
