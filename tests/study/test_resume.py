"""Runs that stop halfway, and what may befall their folders before they go on."""

import json
import os
import sys
from pathlib import Path

import pytest

import coseed
from coseed import InputError
from coseed.reporting.ownership import unlisted_files
from coseed.storage.folder import locked
from tests.lq_studies import papers_study
from tests.namespaces import require_namespaces
from tests.processes import COSEED, ROOT, Command

pytestmark = pytest.mark.usefixtures("blank_report")
STUDY = papers_study({"runtime.batch": 2, "runtime.checkpoint_every": 1e-9}, horizon=20) | {
    "arms": {"common": {}, "independent": {"seeds": {"mode": "independent"}}}
}


def stop_at(share):
    def progress(done):
        if done >= share:
            raise KeyboardInterrupt

    return progress


def interrupt(study, out, share, **options):
    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, out=out, progress=stop_at(share), **options)
    return out


def digests(results):
    return [arm.summary["digest"] for arm in results]


@pytest.fixture(scope="module")
def undisturbed():
    return digests(coseed.run(STUDY))


@pytest.fixture
def out(tmp_path):
    """One arm and one batch are done, and the last batch has a checkpoint after 9 of its 20 steps."""
    folder = interrupt(STUDY, tmp_path / "out", 7 / 8)
    stored = {str(file.relative_to(folder)) for file in folder.rglob("[!.]*.*")}
    states = [f"states/{batch}.checkpoint" for batch in ("000-0", "000-2", "001-0")]
    assert stored == {"study.json", "arms/000.npz", "partial/001-0.npz", "partial/001-2.checkpoint", *states}
    return folder


def test_resume_takes_only_the_steps_that_were_missing(out, undisturbed, tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="has not finished"):
        assert coseed.open_results(out).missing
    moved = out.rename(tmp_path / ("déplacé 結果 " + "x" * 200))
    monkeypatch.chdir(moved)
    legs = []
    assert digests(coseed.resume(".", progress=legs.append)) == undisturbed
    assert len(legs) == 11 + 1  # one step a leg, and one to find the end
    assert not (moved / "partial").exists()
    assert digests(coseed.resume(".", progress=stop_at(0))) == undisturbed


def test_agents_that_were_packed_by_default_go_on_packed_on_ray(ray, undisturbed, tmp_path):
    study = STUDY | {"runtime": {"engine": "local", "batch": 2, "checkpoint_every": 1e-9}}
    assert digests(coseed.resume(interrupt(study, tmp_path / "out", 3 / 8), engine="ray")) == undisturbed


def test_a_checkpoint_of_one_engine_is_finished_by_the_other(ray, out, undisturbed):
    seen, shares = [], []
    assert digests(coseed.resume(out, engine="ray", set={"runtime.transport": "ray"}, watch=seen.append)) == undisturbed
    assert [each.step for each in seen] == [*range(10, 21), 20, 20]
    longer = coseed.extend(out, set={"horizon": 22}, progress=shares.append)
    assert len(shares) == 4 * (2 + 1)
    assert digests(longer) == digests(coseed.run(STUDY, set={"horizon": 22}))


@pytest.mark.parametrize("name", ["arms/000.npz", "partial/001-0.npz", "partial/001-2.checkpoint"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped"])
def test_damaged_work_is_done_again_with_a_warning(out, undisturbed, name, damage, recwarn, caplog):
    data = bytearray((out / name).read_bytes())
    if damage == "flipped":
        data[150] ^= 1
    (out / name).write_bytes(data[: {"empty": 0, "truncated": len(data) // 2, "flipped": None}[damage]])
    assert digests(coseed.resume(out)) == undisturbed
    assert "damaged" in caplog.text + "".join(str(warning.message) for warning in recwarn)


@pytest.mark.filterwarnings("ignore:.*was damaged")
@pytest.mark.parametrize(("name", "content"), [("report.html", None), ("arms/001.npz", None), ("results.json", "{")])
def test_resume_mends_a_finished_folder(out, undisturbed, name, content):
    coseed.resume(out)
    (out / name).write_text(content) if content else (out / name).unlink()
    coseed.resume(out)
    assert (out / name).exists()
    assert digests(coseed.open_results(out)) == undisturbed


def test_a_changed_study_is_refused_and_nothing_is_lost(out, undisturbed):
    text = (out / "study.json").read_text()
    (out / "study.json").write_text(text.replace('"horizon": 20', '"horizon": 21'))
    with pytest.raises(InputError, match=r"study\.json: it was changed"):
        coseed.resume(out)
    (out / "study.json").write_text(json.dumps(json.loads(text), sort_keys=True))  # layout does not count
    for key in ("horizon", "runtime.batch", "runtime.agents_per_actor"):
        with pytest.raises(InputError, match=f"--set {key}: a run that has begun"):
            coseed.resume(out, set={key: 3})
    with pytest.raises(InputError, match="coseed resume"):
        coseed.run(STUDY, out=out, set={"horizon": 21})
    assert digests(coseed.resume(out)) == undisturbed


def test_other_libraries_give_a_warning(out):
    study = json.loads((out / "study.json").read_text())
    study["versions"]["numpy"] = "0.1"
    (out / "study.json").write_text(json.dumps(study))
    with pytest.warns(UserWarning, match=r"numpy 0\.1 is now"):
        coseed.resume(out)


@pytest.mark.parametrize("module", ["my_agent", "my_agent.py"])
def test_a_users_module_is_found_from_elsewhere_and_must_not_have_changed(tmp_path, monkeypatch, module):
    home = tmp_path / "home"
    home.mkdir()
    (home / "my_agent.toml").write_text(
        (ROOT / "examples/my_agent.toml").read_text().replace("my_agent:", f"{module}:")
    )
    (home / "my_agent.py").write_text("from my_gains import GAIN\n" + (ROOT / "examples/my_agent.py").read_text())
    (home / "my_gains.py").write_text("GAIN = 1\n")
    options = {"engine": "local", "arms": ["mine"], "set": {"horizon": 9, "replicas": 2, "runtime.batch": 1}}
    monkeypatch.chdir(home)
    expected = digests(coseed.run("my_agent.toml", **options))
    out = interrupt("my_agent.toml", tmp_path / "out", 1, **options)
    monkeypatch.chdir(tmp_path)
    (home / "my_agent.toml").unlink()
    (home / "my_gains.py").write_text("GAIN = 22\n")
    with pytest.raises(InputError, match=r"my_gains\.py: it was changed"):
        coseed.resume(out)
    (home / "my_gains.py").write_text("GAIN = 1\n")
    assert digests(coseed.resume(out)) == expected


def test_a_folder_serves_one_run_at_a_time(out):
    with locked(out, unlisted_files):
        for second in (lambda: coseed.resume(out), lambda: coseed.run(STUDY, out=out, overwrite=True)):
            with pytest.raises(InputError, match="another run is using this folder"):
                second()
    assert (out / "arms/000.npz").exists()


def test_overwrite_replaces_only_a_run_and_only_with_one_that_can_start(out, tmp_path):
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"runtime\.address"):
        coseed.run(STUDY, out=out, overwrite=True, address="no port")
    assert (out / "arms/000.npz").exists()
    assert len(coseed.run(STUDY, out=out, overwrite=True, arms=["common"]).arms) == 1
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="holds other files"):
        coseed.run(STUDY, out=tmp_path, overwrite=True)


def test_too_many_processes_are_refused_before_ray_is_even_imported(tmp_path):
    script = (
        "import coseed, sys; from tests.lq_studies import papers_study\n"
        "study = papers_study({'runtime.engine': 'ray'}); study['known'][0]['count'] = 100\n"
        "from coseed.runtime.engines.ray import engine; engine.available_memory = lambda: 2**32\n"
        "try: coseed.run(study, out=sys.argv[1])\n"
        "except coseed.InputError as error: print(error, 'ray' in sys.modules)"
    )
    with Command([sys.executable, "-c", script, tmp_path / "out"], cwd=ROOT) as command:
        assert command.finish() == 0, command.errors
    assert command.output.startswith("runtime.agents_per_actor: the 103 processes of a team need about")
    assert command.output.endswith("False\n")
    assert not (tmp_path / "out").exists()


def test_a_full_disk_gives_a_clear_error_and_loses_nothing(out, undisturbed, tmp_path):
    require_namespaces()
    script = """
    mount -t tmpfs -o size=1m small disk && cp -r out disk/ && { cat /dev/zero >disk/ballast 2>/dev/null; "$@"; }
    status=$?; cp -r disk/out after; exit $status
    """
    (tmp_path / "disk").mkdir()
    with Command(
        ["unshare", "--mount", "sh", "-c", script, "-", *COSEED, "resume", "disk/out"], cwd=tmp_path
    ) as command:
        assert command.finish() == 1
    assert command.errors.splitlines() == [
        f"error: {tmp_path}/disk/out/partial/001-2.checkpoint: {os.strerror(28)}.",
        "Finished work is kept. To go on: coseed resume disk/out",
    ]

    def contents(folder):
        return {file.name: file.read_bytes() for file in Path(folder).rglob("*.*")}

    assert contents(tmp_path / "after") == contents(out)
