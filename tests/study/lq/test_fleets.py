"""The default range of a random fleet follows from its size, and from nothing else."""

import pytest

import coseed

BASE = {"kind": "lq", "horizon": 5, "replicas": 1, "unknown": {"A": 1, "B": 1}, "runtime": {"engine": "local"}}


def cost(sample_time=None, count=2, **random):
    known = {"random": random, "count": count, "sample_time": sample_time}
    return coseed.solve(BASE | {"known": [known]})["optimal_cost"]


@pytest.mark.parametrize(
    ("states", "sample_time", "eigenvalues"),
    [(20, None, [0.5, 1.05]), (21, None, [0.5, 0.95]), (2, 0.1, [0.5, 1.05]), (3, 0.1, [-0.7, -0.05])],
)
def test_the_default_range_follows_from_the_states(states, sample_time, eigenvalues):
    assert cost(sample_time, states=states) == cost(sample_time, states=states, A=eigenvalues)


def test_a_range_that_cannot_be_solved_is_refused_and_the_default_can_be():
    with pytest.raises(coseed.InputError, match=r"nearly unstabilizable|not stabilizable"):
        cost(count=5, states=60, A=[0.5, 1.05])
    assert cost(count=5, states=60) > 0
    assert cost(count=1, states=200) > 0


def test_a_loaded_study_takes_the_range_of_its_new_size():
    study = coseed.load(BASE | {"known": [{"random": {"states": 2}, "count": 2}]})
    assert coseed.solve(study, set={"known.random.states": 21})["optimal_cost"] == cost(states=21, A=[0.5, 0.95])


def test_a_stored_range_of_none_is_refused_where_it_may_have_been_either():
    assert cost(states=12, A=None) == cost(states=12, A=[0.5, 1.05])
    for sample_time, states in ((None, 13), (0.1, 3)):
        with pytest.raises(coseed.InputError, match=r"^known\.0\.random\.A: .*earlier version"):
            cost(sample_time, states=states, A=None)
