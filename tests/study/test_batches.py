from dataclasses import replace

import numpy as np

from coseed.execution.batches import Batches, _join
from coseed.execution.vetting import WARNINGS
from tests.lq_studies import papers_study, run_one


def test_one_batchs_warnings_and_traces_are_kept_and_no_other_array_is_joined_short():
    every = {"seconds": np.ones(1), "restarts": np.zeros(1), "processes": np.array(["host:1"])}
    some = {"warnings": np.array(["note"]), "trace_x": np.ones(1), "new": np.ones(1)}
    joined = _join([every, every | some], ("warnings", "trace_"))
    assert joined.keys() - every.keys() == {"warnings", "trace_x"}
    assert joined["warnings"].tolist() == ["note"]


def test_an_arm_has_the_warnings_and_the_trace_of_its_second_batch(monkeypatch):
    take = Batches._take

    def warned(self, group, index, outcome):
        take(
            self,
            group,
            index,
            replace(outcome, result=outcome.result | ({WARNINGS: np.array(["note"])} if index else {})),
        )

    monkeypatch.setattr(Batches, "_take", warned)
    arm = run_one(papers_study({"runtime.batch": 1, "record.trace": [1]}, horizon=3, replicas=2))
    assert (arm.summary.warnings, len(arm.trace_x)) == (["note"], 1)
