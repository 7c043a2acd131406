"""What it costs to follow states and inputs over time: in the run, in an arm's arrays, and in the report."""

from time import process_time

import numpy as np

import coseed
from coseed.lq.loop_figures import loop_figures
from coseed.plant.lq.course import Course, span_ends
from coseed.reporting.drawing import style
from coseed.storage.layout import FIGURE_FORMATS

STUDIES = {
    "3 agents, 1 replica, 100,000 steps": {"horizon": 100_000, "replicas": 1},
    "10,001 agents, 1 replica, 2,000 steps": {
        "horizon": 2_000,
        "replicas": 1,
        "known": [{"count": 10_000, "random": {}}],
        "runtime.agents_per_actor": 10_001,
    },
}


def seconds_noting(horizon: int, columns: int, width: int) -> float:
    """The plant's calls of `Course.note` in one run, alone."""
    course = Course(np.ones((1, 8, width)), np.zeros(1, np.int64), range(columns), span_ends(horizon))
    started = process_time()
    for last in range(8, horizon + 1, 8):
        course.note(last, 8)
    return process_time() - started


def main() -> None:
    for name, changes in STUDIES.items():
        for _ in range(2):  # the first run loads the kernels and the fonts
            (arm,) = coseed.run("ts-marl", engine="local", arms=["common"], set=changes)
            started = process_time()
            with style():
                for chart in loop_figures([arm]):
                    for suffix in FIGURE_FORMATS:
                        chart.render(suffix)
            drawing = process_time() - started
        width = arm.system_states.sum() + arm.system_inputs.sum()
        share = seconds_noting(arm.summary.steps, len(arm.course_of), width) / arm.summary.seconds
        size = sum(array.nbytes for key, array in arm.arrays.items() if key.startswith("course_"))
        print(f"{name}: {share:.2%} of the stepping time, {size / 1000:.0f} kB, and {drawing:.1f} s to draw")


if __name__ == "__main__":
    main()
