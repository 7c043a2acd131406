import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.presets import preset_text, presets

SCHEMA = coseed.schema()
LQ = 'kind = "lq"\nhorizon = 5\nreplicas = 1\nunknown = { A = 1, B = 1 }\nknown = [{ A = 1, B = 1 }]\n'
SWITCHING = """kind = "switching"
episodes = 5
replicas = 1
environment.name = "lane"
teams = [{ agents = [{ name = "a", policy = "machine" }, { name = "b", policy = "uniform" }] }]
"""


def accepted(text):
    """By the schema, and by coseed."""
    tables = tomllib.loads(text)
    try:
        loads = bool(coseed.load(tables))
    except coseed.InputError:
        loads = False
    return Draft7Validator(SCHEMA).is_valid(tables), loads


def test_the_command_prints_a_schema():
    assert json.loads(CliRunner().invoke(app, ["schema"]).stdout) == SCHEMA
    Draft7Validator.check_schema(SCHEMA)
    lq = Draft7Validator(json.loads(CliRunner().invoke(app, ["schema", "lq"]).stdout))
    assert lq.is_valid(tomllib.loads(LQ))
    assert not lq.is_valid(tomllib.loads(SWITCHING))


def test_every_key_is_described_in_a_sentence():
    keys = {
        (name, key): one for name, table in SCHEMA["definitions"].items() for key, one in table["properties"].items()
    }
    assert "probability" in keys["lq.FaultSpec", "rate"]["description"]
    assert [place for place, one in keys.items() if not one["description"].endswith(".")] == []


def test_every_preset_and_example_is_valid():
    examples = (Path(__file__).parents[2] / "examples").glob("*.toml")
    for text in [*map(preset_text, presets()), *(path.read_text() for path in examples)]:
        Draft7Validator(SCHEMA).validate(tomllib.loads(text))


@pytest.mark.parametrize(
    "text",
    [
        LQ + 'arms.a.known.count = 2\narms.b."known.0.A" = [[0.5]]\narms.c.known.0.Q = 2\narms.d.known = []',
        LQ + 'arms.a.faults = [{ kind = "skip", agent = 1, at = 2 }]\narms.b."learner.options.x" = 1',
        LQ + '[sweep]\n"learner.prior_cov" = [0.1, [[1, 0], [0, 1]]]\nknown.count = [1, 2]\nlearner.options.x = [1]',
        LQ + '[sweep]\nseeds = [{ mode = "common" }, { groups = [[1]] }]\n"known.0.random.A" = [[0, 1]]',
        LQ + 'faults = [{ agent = 1, at = 2 }]\nsweep."faults.kind" = ["skip", "drop"]',
        LQ.replace("horizon = 5", "sweep.horizon = [1, 2]"),
        SWITCHING + 'arms.a.teams.agents.1.known = true\nsweep."teams.0.agents.1.cost" = [0, 1]',
        SWITCHING + "arms.a.teams.agents.1.policy = { entries = [[0, 0, 1]] }\narms.b.environment.laws = true",
    ],
)
def test_what_coseed_accepts_is_valid(text):
    assert accepted(text) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        LQ + "horizn = 1",
        LQ + "episodes = 1",
        LQ + "learner.prior_con = 1",
        LQ + 'seeds.mode = "comon"',
        LQ + "learner.delta = 2",
        LQ + "faults = [{ agent = 1, at = 2 }]",
        LQ + "arms.a.learner.delt = 1",
        LQ + 'arms.a."known.0.cont" = 1',
        LQ + 'arms.a.faults = [{ kind = "skp", agent = 1, at = 2 }]',
        LQ + 'sweep."learner.prior_con" = [1]',
        LQ + 'sweep."seeds.mode" = ["comon"]',
        LQ + "sweep.horizon = 1",
        LQ.replace("horizon = 5", ""),
        LQ.replace('"lq"', '"LQ"'),
        SWITCHING + "arms.a.teams.agents.1.knwon = true",
    ],
)
def test_a_typo_is_invalid(text):
    assert accepted(text) == (False, False)
