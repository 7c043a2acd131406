"""Checking and sampling a plant do not depend on the units of its states and inputs."""

import numpy as np
import pytest
from scipy.linalg import expm

import coseed
from coseed.lq.build_plant.shapes import Weight
from coseed.lq.models import sampled

UNITS = [np.array(units) for units in ([1, 1, 1], [1e-6, 1e6, 1], [1e6, 1e-6, 1e-6], [1e-7] * 3, [1e-6, 1e-6, 1e6])]


@pytest.mark.parametrize(
    ("M", "definite", "cause"),
    [
        (np.eye(3), True, None),
        ([[1, 0.999, 0], [0.99901, 1, 0], [0, 0, 1]], True, None),
        (np.ones((3, 3)), False, None),
        (np.diag([1, 0, 1]), False, None),
        (np.ones((3, 3)), True, "positive definite"),
        (np.diag([1, 0, 1]), True, "positive definite"),
        (np.diag([1, -1e-20, 1]), False, "positive semidefinite"),
        ([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]], False, "symmetric"),
        ([[0, 1e-9, 0], [1e-9, 1, 0], [0, 0, 1]], False, "positive semidefinite"),
        ([[0, 1, 0], [1, 0, 0], [0, 0, 1]], False, "positive semidefinite"),
        (1.6 * np.eye(3) - 0.6, False, "positive semidefinite: .* -0.2"),
    ],
)
def test_a_weight_gets_one_verdict_in_all_units(M, definite, cause):
    for units in UNITS:
        scaled = np.outer(units, units) * M
        if cause is None:
            np.testing.assert_array_equal(Weight("Q", scaled, 3, "", definite).matrix(), (scaled + scaled.T) / 2)
        else:
            with pytest.raises(coseed.InputError, match=f"Q: it is not {cause}"):
                Weight("Q", scaled, 3, "", definite)


def test_sampling_is_accurate_in_all_units():
    rng = np.random.default_rng(0)
    joint = rng.normal(size=(300, 7, 7)) * (rng.random((300, 7, 7)) < 0.3)
    joint[:, 5:] = 0
    units = 10.0 ** rng.choice([-6, 0, 6], (300, 7))
    ratios = (units[:, :, None] / units[:, None, :])[:, :5]
    scaled, right = joint[:, :5] * ratios, expm(joint)[:, :5]
    held = np.concatenate(sampled("known", scaled[..., :5], scaled[..., 5:], 1.0), axis=2)
    np.testing.assert_allclose(held / ratios, right, rtol=0, atol=1e-11)
    alone = np.hstack(sampled("unknown", scaled[0, :, :5], scaled[0, :, 5:], 1.0))
    np.testing.assert_array_equal(alone, held[0])


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(("name", "entry"), [("A", (0, 1)), ("A", (1, 2)), ("B", (0, 1)), ("noise", ([0, 1], [1, 0]))])
def test_a_forbidden_coupling_is_told_from_rounding_in_all_units(name, entry, units):
    def check(size):
        plant = {"A": np.array([[0.5, 0, 0], [1, 0.5, 0], [1, 0, 0.5]]), "B": np.eye(3), "noise": np.eye(3)}
        plant[name][entry] = size
        scales = {"A": units[:, None] / units, "B": units[:, None] * units[::-1], "noise": np.outer(units, units)}
        system = {key: M * scales[key] for key, M in plant.items()} | {"states": [1] * 3, "inputs": [1] * 3}
        system["links"] = [[1, 2, 0], [1, 3, 0]]
        study = coseed.load({"kind": "lq", "horizon": 1, "replicas": 1, "system": system})
        study.family.check(study.arms[0].spec, study.context)

    check(1e-16)
    with pytest.raises(
        coseed.InputError, match="system.noise: entry" if name == "noise" else "links: system [23] acts"
    ):
        check(1e-3)
