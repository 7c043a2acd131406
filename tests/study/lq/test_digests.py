"""Pinned digests. A pin changes only with the fix that explains it, which also raises the learner's `revision`."""

from typing import get_args

import pytest

import coseed
from coseed.agents.lq.learners import catalog
from coseed.runtime.protocols import FaultKind
from tests.lq_studies import digest, papers_study

PRIOR = {"learner.prior_mean": 1, "learner.prior_cov": 1}
LEARNERS = {
    "ts-marl": "466c2cdbc2c054fa09f4cfbf4c20fca7",
    "ts-min-episode": "16772592446c58de3b1b4b5f31208456",
    "certainty-equivalence": "e382fee642c74f08289555462d3faab6",
    "optimistic": "0e7fcba98a029b5090b0e4d26183d7e4",
    "recommended": "3a01191b35984677f2b37f1ba436cd94",
    "centralized": "2cbfb42d0ff011d9a496643f1c2b0fda",
    "optimal": "a7dc91c5613f4d570ba19191ec1b07a5",
}
CAUSES = {
    "independent": {"seeds.mode": "independent", "learner.input": "inferred"},
    "skip": {"faults": [{"kind": "skip", "agent": 2, "at": 20}], "seeds.sampler": "stream"},
    "reseed": {"faults": [{"kind": "reseed", "agent": 2, "at": 20}]},
    "restart": {"faults": [{"kind": "restart", "agent": 2, "at": 20}]},
    "roundoff": {"faults": [{"kind": "roundoff", "agent": 2, "at": 20}]},
    "drop": {"faults": [{"kind": "drop", "agent": 2, "rate": 0.05}]},
    "delay": {"faults": [{"kind": "delay", "agent": 2, "rate": 0.05, "steps": 3}]},
    "beacon": {"faults": [{"kind": "restart", "agent": 2, "at": 20}], "learner.beacon": 2},
}
UNDER_FAULTS = {
    ("ts-marl", "independent"): "135dfbcf931e6a17ffad08d0fb7b2abf",
    ("ts-marl", "skip"): "00045a4145a13113785aa96d1217c9cc",
    ("ts-marl", "reseed"): "68687e113b333e393c3cb23986bd61c1",
    ("ts-marl", "restart"): "7acd7eb33bf5900fed6edbcbf6e4e339",
    ("ts-marl", "roundoff"): "58c262f32364f5d8c2741df9798eabda",
    ("ts-marl", "drop"): "09bac05480104c854761c3c3bbc4dc8a",
    ("ts-marl", "delay"): "05caeb3689c1fa98feeebae517a3d65f",
    ("ts-marl", "beacon"): "16bc15e2507ecc2ba91799332cd8700a",
    ("recommended", "independent"): "9426bed887a518842879023c57b399dd",
    ("recommended", "skip"): "97dbd81171b14a0a8b2d83b8287933fe",
    ("recommended", "reseed"): "ef091dbd310576e7a7c0999a102db0a9",
    ("recommended", "restart"): "25d1be008c95177c3c2ae7610bd7e748",
    ("recommended", "roundoff"): "edf0a4d519dd42bc772f2fd239f6b9e5",
    ("recommended", "drop"): "1540527f2f8947e19499854a61dd2f50",
    ("recommended", "delay"): "f38bad92f98ce8b5f8abfc5358e7a836",
    ("recommended", "beacon"): "f795953a2ac686b7182dfb21a5ab547c",
}
PRESET = {
    "common": "9ba98ea93e0a6485adab3b6b71fd6a76",
    "independent": "b31d7d8fc7078a10b1e2ad55c39e32de",
    "independent-observed": "2d3aef0f67ec80b89b3c4edfb4383c26",
}


def test_every_learner_and_every_fault_has_a_pin():
    assert set(LEARNERS) == set(catalog.LEARNERS)
    assert {cause for _, cause in UNDER_FAULTS} >= set(get_args(FaultKind))


@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_keeps_its_bits(name):
    assert digest(papers_study(PRIOR | {"learner.name": name})) == LEARNERS[name]


@pytest.mark.parametrize(("name", "cause"), UNDER_FAULTS)
def test_each_fault_keeps_its_bits(name, cause):
    assert digest(papers_study(PRIOR | {"learner.name": name} | CAUSES[cause])) == UNDER_FAULTS[name, cause]


def test_the_papers_study_keeps_its_bits():
    assert {arm.name: arm.summary["digest"] for arm in coseed.run("ts-marl", engine="local")} == PRESET
