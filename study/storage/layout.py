"""The names of the files in a results folder."""

STUDY, INPUTS, SUMMARY = "study.json", "inputs.npz", "results.json"
REPORT, SUMMARY_CSV, CURVES_CSV = "report.html", "summary.csv", "curves.csv"
SUMMARY_TEX = "summary.tex"
MANIFEST = ".coseed-files"
ARMS, FIGURES, PARTIAL, STATES = "arms", "figures", "partial", "states"
FIGURE_FORMATS = ("png", "pdf")


def arm_file(index: int) -> str:
    return f"{ARMS}/{index:03d}.npz"


def batch_files(arm: int, first: int) -> tuple[str, str]:
    """The result and the checkpoint of the batch that starts at this replica."""
    return f"{PARTIAL}/{arm:03d}-{first}.npz", f"{PARTIAL}/{arm:03d}-{first}.checkpoint"


def fork_file(arm: int, first: int) -> str:
    """The compressed checkpoint from which that batch can go on, once it has finished."""
    return f"{STATES}/{arm:03d}-{first}.checkpoint"


def is_of_report(name: str) -> bool:
    return name in (REPORT, SUMMARY_CSV, CURVES_CSV, SUMMARY_TEX) or name.startswith(f"{FIGURES}/")


def figure_file(name: str, suffix: str) -> str:
    return f"{FIGURES}/{name}.{suffix}"


def column_file(name: str) -> str:
    """A figure at the width of a paper's column."""
    return figure_file(f"{name}-column", "pdf")
