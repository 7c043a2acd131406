"""Features compose. `python -m benchmarks.stress combinations` tries many more seeds."""

from tests.combinations import trial


def test_a_random_combination_has_one_result_or_a_clear_refusal(reused_actors, blank_report):
    assert [trial(seed) for seed in range(8)].count(None) >= 6
