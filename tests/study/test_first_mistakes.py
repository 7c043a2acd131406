"""The slips of someone who comes from MATLAB or Python each get the remedy that fits."""

import pytest

import coseed
from coseed.config.overrides import parse_assignment

HEAD = 'kind = "lq"\nreplicas = 2\nhorizon = 5\n[unknown]\nB = [0, 1]\n'
A = "A = [[1, 1], [0, 1]]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "A = [1 0.1; 0 1]\n", "line 6.*rows of numbers with commas"),
        (HEAD + "A = np.eye(2)\n", "rows of numbers with commas"),
        (HEAD + "A = [[1, .1], [0, 1]]\n", "each side of a decimal point"),
        (HEAD + "A = [\n[1., 1],\n[0, 1]]\n", "line 7.*each side of a decimal point"),
        (HEAD + "A = 1/2\n", "the number itself"),
        (HEAD + "A = 1;\n", "Remove the semicolon"),
        (HEAD + "% the plant\n", "comment with #"),
        (HEAD + "A = A.csv  # from the rig; 50%\n", "text in quotes"),
        (HEAD + 'A = "C:\\Users\\A.csv"\n', "backslash"),
        (HEAD + "A = \u201cA.csv\u201d\n", "curly quotes"),
        (HEAD + "A = [[1, 1], [0, 1]\n", "Check the brackets"),
        (HEAD + A + A, "each key and each table once"),
        (HEAD + A + "[record]\ndisagreement = False\n", "lower case"),
        (HEAD + 'A = "[1 1; 0 1]"\n', r"^unknown\.A: .*not calculated"),
        (HEAD + A + 'Q = "eye(2)"\n', r"^unknown\.Q: .*not calculated"),
        (HEAD + A + "Q = [1, 2]\n", r"^unknown\.Q: .*also if it is diagonal"),
        (HEAD + A + "[known]\nA = 1\nB = 1\n", r"^known: .*\[\[known\]\]"),
        (HEAD.replace("horizon = 5\n", "") + A + "horizon = 5\n", r"^horizon: .*stands in \[unknown\]"),
    ],
)
def test_a_slip_in_a_file_gets_its_own_remedy(tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text, encoding="utf-8")
    with pytest.raises(coseed.InputError, match=message):
        coseed.solve(tmp_path / "my.toml")


def test_a_slip_in_an_assignment_gets_the_same_remedy():
    with pytest.raises(coseed.InputError, match="rows of numbers with commas"):
        parse_assignment("unknown.A=[1 0.1; 0 1]")


@pytest.mark.parametrize(("name", "meant"), [("s", "s.toml"), ("ts_marl", "ts-marl")])
def test_a_mistyped_study_gets_the_nearest_file_or_preset(tmp_path, monkeypatch, name, meant):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").touch()
    with pytest.raises(coseed.InputError, match=f"Did you mean '{meant}'"):
        coseed.load(name)
