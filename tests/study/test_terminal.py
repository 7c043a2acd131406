import pytest

import coseed
from coseed.cli.terminal import print_results


@pytest.mark.parametrize("width", [50, 80])
def test_wide_numbers_do_not_squeeze_a_short_name(width, monkeypatch, capsys):
    plant = {"A": 1.01, "B": 1, "Q": 3_000, "R": 3_000}
    results = coseed.run({"kind": "lq", "horizon": 50, "replicas": 10, "unknown": plant}, engine="local")
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "dumb", "COLUMNS": str(width)}.items():
        monkeypatch.setenv(name, value)
    print_results(results)
    shown = capsys.readouterr().out
    assert "default" in shown and "of 10" in shown and "\u2026" not in shown
