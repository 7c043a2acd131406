import numpy as np

from coseed.execution.batches import _join


def test_one_batchs_warnings_and_traces_are_kept_and_no_other_array_is_joined_short():
    every = {"seconds": np.ones(1), "restarts": np.zeros(1), "processes": np.array(["host:1"])}
    joined = _join([every, every | {"warnings": np.array(["note"]), "trace_x": np.ones(1), "new": np.ones(1)}])
    assert joined.keys() - every.keys() == {"warnings", "trace_x"}
    assert joined["warnings"].tolist() == ["note"]
