"""What the summary takes from an arm's arrays."""

import numpy as np

import coseed
from coseed.summary import Summary
from tests.lq_studies import papers_study


def test_warnings_that_arose_while_an_arm_ran_are_kept_once():
    study = coseed.load(papers_study(horizon=5))
    results, experiment = coseed.run(study), study.arms[0].spec.prepare(study.context)
    summary = Summary(results.study["arms"], [experiment])
    summary.add(0, results.arms[0].arrays | {"warnings": np.array(["second", "first", "second"])})
    assert summary.document()["arms"][0]["warnings"] == ["second", "first"]
