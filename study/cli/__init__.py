"""The command line. It imports the rest on demand, so that help and refusals are quick."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import coseed

BAD_INPUT, RUN_FAILED = 2, 1

app = typer.Typer(
    help="Decentralized learning control, with each agent in its own process.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or a preset's name.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]
Engine = Annotated[str | None, typer.Option(metavar="ray|local", help="A process for each agent, or one for all.")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Attach to a running Ray cluster.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a key; may be repeated.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]


def _say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def _exit_status(folder: Callable[[], Path | None] = lambda: None) -> Iterator[None]:
    """Turn errors into one message and the exit status. What users' code prints goes to standard error."""
    import logging

    from coseed.cli.interrupts import Interrupted, interruptible
    from coseed.errors import InputError, RunError, memory_explained, would_recur

    class Warn(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            _say(f"warning: {record.getMessage()}")

    logging.getLogger("coseed").handlers = [Warn()]
    warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
    try:
        with interruptible(), redirect_stdout(sys.stderr), memory_explained():
            yield
    except InputError as error:
        _say(f"error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    except SystemExit as error:  # from wherever else users' code runs
        _say(f"error: the study's code called sys.exit({error.code!r}). Let it return, or raise an exception.")
        raise typer.Exit(RUN_FAILED) from None
    except (RunError, OSError, Interrupted) as error:
        from shlex import quote

        from coseed.storage.layout import STUDY
        from coseed.storage.stored_study import can_resume

        if isinstance(error, OSError) and error.filename:
            _say(f"error: {error.filename}: {error.strerror}.")
        else:
            _say("Interrupted." if isinstance(error, Interrupted) else f"error: {error}")
        if not would_recur(error) and (path := folder()) and (path / STUDY).exists():
            command = f"coseed resume {quote(str(path))}"
            advice = f"To go on: {command}" if can_resume(path) else "A live run cannot be resumed."
            _say(f"Finished work is kept. {advice}")
        raise typer.Exit(error.status if isinstance(error, Interrupted) else RUN_FAILED) from None


def _changes(assignments: list[str] | None) -> dict[str, Any]:
    from coseed.config.overrides import parse_assignment

    return dict(map(parse_assignment, assignments or ()))


def _print_json(value: object) -> None:
    from coseed.storage.files import to_json

    sys.stdout.write(to_json(value))


def _show(results: "coseed.Results", as_json: bool) -> None:
    from coseed.cli.terminal import print_results

    if as_json:
        _print_json(results.summary | {"out": str(results.path)})
    else:
        print_results(results)


@app.command()
def run(
    study: StudyName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. Default: a new one under results/.")
    ] = None,
    engine: Engine = None,
    address: Address = None,
    arm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this arm; may be repeated.")] = None,
    assignments: Assignments = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that --out holds.")] = False,
    as_json: Json = False,
) -> None:
    """Run a study, print its summary, and write its results and report."""
    with _exit_status(lambda: folder):
        folder = out
        loaded = coseed.load(study, _changes(assignments))
        from coseed.cli.progress import progress_bar
        from coseed.storage.folder import fresh_folder

        folder = out or fresh_folder(loaded.name)
        try:
            with progress_bar(loaded.name) as (progress, watch):
                results = coseed.run(
                    loaded,
                    out=folder,
                    engine=engine,
                    address=address,
                    arms=arm or (),
                    overwrite=overwrite,
                    progress=progress,
                    watch=watch,
                )
        finally:
            if out is None:  # a refused study leaves nothing behind
                with suppress(OSError):
                    os.removedirs(folder)
    _show(results, as_json)


@app.command()
def solve(
    study: StudyName,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="The arm to solve. Default: the first.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Solve every arm, as of a sweep, and list the costs.")] = False,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Check the assumptions, and print the optimal cost and policy for known parameters."""
    with _exit_status():
        from coseed.config.loading import each_arm

        if every and arm is not None:
            raise coseed.InputError("--all: it solves every arm, and --arm names one. Remove one of them.")
        loaded = coseed.load(study, _changes(assignments))
        if every:
            solutions = list(each_arm(loaded.arms, lambda each: coseed.solve(loaded, arm=each.name)))
        else:
            solutions = [coseed.solve(loaded, arm=arm)]
    from coseed.cli.terminal import print_optimal_costs, print_solution

    if as_json:
        _print_json({"arms": solutions} if every else solutions[0])
    elif every:
        print_optimal_costs(solutions)
    else:
        print_solution(solutions[0], [*loaded.family.solution_lines(solutions[0])])


@app.command()
def resume(
    folder: Folder,
    engine: Engine = None,
    address: Address = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Finish an interrupted run. --set may change keys of [runtime] only."""
    with _exit_status(lambda: folder):
        from coseed.cli.progress import progress_bar

        changes = _changes(assignments)
        with progress_bar(folder.name) as (progress, watch):
            results = coseed.resume(folder, engine=engine, address=address, set=changes, progress=progress, watch=watch)
    _show(results, as_json)


@app.command()
def extend(
    folder: Folder,
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="The study with more in it. Default: the folder's own.")
    ] = None,
    arm: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Enlarge or add only this arm; may be repeated.")
    ] = None,
    engine: Engine = None,
    address: Address = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Add replicas, steps or arms to a finished run, as with --set replicas=200."""
    with _exit_status(lambda: folder):
        from coseed.cli.progress import progress_bar

        options: dict[str, Any] = {"set": _changes(assignments), "engine": engine, "address": address}
        with progress_bar(folder.name) as (progress, watch):
            results = coseed.extend(folder, study, arms=arm or (), progress=progress, watch=watch, **options)
    _show(results, as_json)


@app.command()
def compare(
    folder: Folder,
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="The results folder to compare with.")],
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Compare only this arm or variant of DIR.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="The arm of REFERENCE. Default: that of the same name.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the arms of two runs: paired if they have the same seed, and unpaired otherwise."""
    with _exit_status():
        ours, theirs = coseed.open_results(folder), coseed.open_results(reference)
        comparisons = coseed.compare(ours, theirs, arm=arm, against=against)
    from coseed.cli.terminal import print_comparisons

    if as_json:
        _print_json({"comparisons": comparisons})
    else:
        print_comparisons(f"{folder} against {reference}", ours, comparisons)


@app.command()
def audit(
    study: StudyName,
    arm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Audit only this arm; may be repeated.")] = None,
    replica: Annotated[int | None, typer.Option(metavar="R", help="Audit only this replica, from 0.")] = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Run an LQ study in one process, and say whether its agents parted, and why."""
    with _exit_status():
        loaded = coseed.load(study, _changes(assignments))
        from coseed.cli.debugging import audit_text
        from coseed.cli.progress import progress_bar

        with progress_bar(loaded.name) as (progress, _):
            found = coseed.audit(loaded, arms=arm or (), replica=replica, progress=progress)
    if as_json:
        _print_json(found)
    else:
        print(audit_text(found))


@app.command()
def replay(
    folder: Folder,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="The arm. Needed if there are several.")] = None,
    replica: Annotated[int, typer.Option(metavar="R", help="The replica, from 0. Default: 0.", show_default=False)] = 0,
    agent: Annotated[
        int | None, typer.Option(metavar="N", help="Then run this agent, from 1, alone on its observations.")
    ] = None,
    stop_at: Annotated[
        int | None, typer.Option(metavar="STEP", help="Stop that agent in the debugger at this step.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one replica of a stored run again, and check its hash. The exit status is 1 if it differs."""
    with _exit_status():
        from coseed.cli.debugging import ended_by_debugger, replay_text

        with ended_by_debugger():
            found = coseed.replay(folder, arm=arm, replica=replica, agent=agent, stop_at=stop_at)
    if as_json:
        _print_json(found)
    else:
        print(replay_text(found))
    if found.matches is False:
        raise typer.Exit(RUN_FAILED)


@app.command()
def report(
    folder: Folder,
    arm: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Draw this arm's curves; may be repeated.")
    ] = None,
    column: Annotated[bool, typer.Option("--column", help="Also write PDFs that fit a paper's column.")] = False,
) -> None:
    """Draw the report again, or that of a run which is unfinished or still going."""
    with _exit_status():
        from coseed.formatting import printable

        page = coseed.report(folder, arms=arm or (), column=column)
    print(f"Report: {printable(str(page))}")


@app.command()
def export(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A name that ends in .mat or .npz.")],
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="The arm. Needed if there are several.")] = None,
    agent: Annotated[int, typer.Option(metavar="N", help="The agent, from 1. Default: 1.", show_default=False)] = 1,
    replica: Annotated[int, typer.Option(metavar="R", help="The replica, from 0. Default: 0.", show_default=False)] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Save the controller that an agent of an LQ study has learned, for MATLAB or NumPy."""
    with _exit_status():
        from coseed.cli.exported_arm import chosen_arm
        from coseed.formatting import printable

        path = chosen_arm(coseed.open_results(folder), arm).save_controller(file, agent, replica, overwrite=overwrite)
    print(f"Controller: {printable(str(path))}")


@app.command()
def presets(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The preset to print.")] = None) -> None:
    """List the presets, or print one as a file to edit."""
    with _exit_status():
        from coseed.presets import preset_text, presets

        width = max(map(len, presets()))
        listing = (f"{preset:{width}}  {preset_text(preset).splitlines()[0].lstrip('# ')}\n" for preset in presets())
        text = preset_text(name) if name else "".join(listing)
    sys.stdout.write(text)


@app.command()
def schema(
    kind: Annotated[
        str | None, typer.Argument(metavar="[lq|switching]", help="The kind of study. Default: both.")
    ] = None,
) -> None:
    """Print the JSON Schema of study files, for an editor."""
    with _exit_status():
        described = coseed.schema(kind)
    _print_json(described)


def main() -> None:
    # The libraries' many objects live to the end. Sweeping them, then and at exit, takes a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the command was started with it closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    app(prog_name="coseed")
