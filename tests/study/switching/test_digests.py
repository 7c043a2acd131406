"""Pinned digests. A pin changes only with the fix that explains it, which also raises the learner's `revision`."""

import pytest

import coseed

SMALL = {"episodes": 200, "replicas": 2, "environment.horizon": 5}
PINS = {
    ("ucrl2-mc", "practical"): "645c9377d6462dfc1dedb7c47e394cce",
    ("ucrl2-mc", "published"): "32e79c08428cc9c7c32f3cef4619d8d1",
    ("ucrl2-mc", "theory"): "ace2ccedb813bf36be71b5a54751feca",
    ("ucrl2", "practical"): "e06bf7c1b2696f5b5cee9269ed3ea720",
    ("ucrl2", "published"): "1438db804ca4fc34e20a8934810b0a15",
    ("psrl-mc", "practical"): "8c1d6ff68ab7b58a921f6d748a851518",
    ("declared", "practical"): "2155d2b78a7ff449f68dd8504be28498",
    ("human", "practical"): "555e8befd8149111e58c5d854ed6c31b",
}


@pytest.mark.parametrize(("arm", "radii"), PINS)
def test_each_learner_keeps_its_bits(arm, radii):
    (result,) = coseed.run("switching", engine="local", arms=[arm], set=SMALL | {"learner.radii": radii})
    assert result.summary["digest"] == PINS[arm, radii]


def test_only_the_arms_with_practical_radii_are_run_again_on_resuming_an_old_folder():
    def mended(radii):
        study = coseed.load("switching", SMALL | {"learner.radii": radii})
        return {arm.name for arm in study.arms if study.family.prepare(arm.spec, study.context).revision}

    assert mended("practical") == {"ucrl2-mc", "ucrl2", "declared"}
    assert not mended("published")
