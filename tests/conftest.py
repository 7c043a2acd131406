import gc
import signal

import pytest

import coseed
from coseed.runtime.engines.ray.session import connection

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
gc.set_threshold(100_000)  # as the command does; a process that has run many tests is slow to collect


@pytest.fixture(scope="session")
def ray():
    """One embedded Ray for all tests of a process. Runs on the `ray` engine find it and leave it up."""
    with coseed.ray_session():
        yield


@pytest.fixture(autouse=True)
def no_new_process_for_libraries(monkeypatch):
    """It takes a second, and most runs far less. test_vetting_libraries.py overrides this."""
    monkeypatch.setattr("coseed.execution.vetting_jobs.VettingJobs.uses_libraries", lambda self: False)


@pytest.fixture
def blank_report(monkeypatch):
    """An empty page in place of the report. Drawing takes longer than most runs, and is tested on its own."""
    from coseed.reporting import page
    from coseed.reporting.ownership import unlisted_files
    from coseed.storage.manifest import Manifest

    def write_report(results, folder):
        Manifest(folder, unlisted_files).write("report.html", b"")

    monkeypatch.setattr(page, "write_report", write_report)


@pytest.fixture(scope="module")
def reused_actors(ray):
    """That Ray, as if it had been opened with `keep_actors`. A new actor takes a second, and most runs far less."""
    from ray import kill

    connection.spares = plants, agents = [], []
    yield
    connection.spares = None
    for actor in plants + agents:
        kill(actor)
