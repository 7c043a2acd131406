"""The manual's code runs and prints what the manual shows, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import griffe
import pytest

import coseed

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page):
    """Each code block's language and text, and the name under which the line before it says to save it."""
    text = (DOCS / page).read_text(encoding="utf-8")
    found = BLOCK.findall(text)
    assert 2 * len(found) == text.count("```") > 0
    for lead, language, code in found:
        saved = re.match(r"Save this.* as `(\S+)`", lead)
        yield language, code, saved and saved[1]


def lines(output):
    """Without the spacing, and without the last digits, in which sampled models differ between CPUs."""
    rounded = re.sub(r"\d+\.\d{6,}", lambda number: f"{float(number[0]):.6g}", output)
    return [line.split() for line in rounded.splitlines() if line.strip()]


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    printed = ""
    for language, code, saved in blocks("tutorial.md"):
        if saved:
            Path(saved).write_text(code, encoding="utf-8")
        elif language == "sh":
            command = [sys.executable, "-m", *shlex.split(code)]
            done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "120"})
            assert done.returncode == 0, done.stderr
            printed = done.stdout
        elif language == "python":
            exec(code, {"__name__": "tutorial"})
            printed = capsys.readouterr().out
        else:
            assert language == "text"
            remaining = iter(lines(printed))
            assert all(line in remaining for line in lines(code)), printed


@pytest.mark.parametrize("page", ["networks.md", "own-agent.md", "own-plant.md", "real-plants.md", "simulators.md"])
def test_the_code_of_a_how_to_page_runs(page, tmp_path, monkeypatch, blank_report):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for language, code, saved in blocks(page):
        if saved:
            Path(saved).write_text(code, encoding="utf-8")
        if language == "toml" and not saved:  # a few keys of a study
            assert tomllib.loads(code)
        elif language == "toml":
            assert (
                coseed.run(saved, engine="local", out=Path("results", saved).with_suffix(""))
                .arms[0]
                .summary["diverged"]
                == 0
            )
        elif language == "python" and not saved:
            exec(code, {"__name__": "page"})
    sys.modules.pop("damper", None)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(DOCS / "write_reference.py"))


def test_the_reference_is_current(reference):
    stored = {page.name: page.read_text(encoding="utf-8") for page in (DOCS / "reference").iterdir()}
    stale = [name for name, text in reference["pages"]().items() if stored.pop(name, None) != text]
    assert not stale, "run `make docs`"
    assert list(stored) == ["protocol.md"]  # the one that is written by hand


def test_every_public_name_argument_and_key_is_described(reference):
    heading, missing = "", []
    for line in "".join(reference["pages"]().values()).splitlines():
        heading = line if line.startswith("#") else heading
        if reference["MISSING"] in line:
            missing.append(f"{heading}: {line}")
    assert not missing


def test_the_reference_notices_what_is_not_described(reference):
    source = '''
    def turn(angle, speed, axis):
        """Turn by an `angle`.

        Parameters
        ----------
        axis
            What it turns about.
        """
    '''
    with griffe.temporary_visited_module(source, docstring_parser="numpy") as module:
        text = "\n".join(reference["definition"](module["turn"]))
    assert [line.split()[1] for line in text.splitlines() if reference["MISSING"] in line] == ["`speed`"]


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)}" not in readme] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("numerics", "runtime", "plant", "agents", "study", "benchmarks")
    for source in (source for folder in folders for source in (ROOT / folder).rglob("*.py")):
        for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text(encoding="utf-8")):
            assert (ROOT / page).exists(), f"{source} names {page}"


def test_the_files_that_the_architecture_names_exist():
    tracked = [str(path) for top in ROOT.glob("[!.]*") if top.name != "build" for path in (top, *top.rglob("*"))]
    for name in re.findall(r"`([\w/]+(?:/|\.pyi?))`", prose(DOCS / "architecture.md")):
        assert any(path.endswith("/" + name.rstrip("/")) for path in tracked), name
