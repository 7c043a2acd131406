"""The room under a cap is what the process, or its group, has not taken yet."""

import resource
from types import SimpleNamespace

import psutil
import pytest

from coseed.runtime.system import memory

GIB = 2**30


@pytest.fixture(autouse=True)
def large_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr(resource, "getrlimit", lambda limit: (resource.RLIM_INFINITY,) * 2)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    ("capped", "cap", "room"), [(resource.RLIMIT_AS, 8, 5), (resource.RLIMIT_DATA, 8, 6), (resource.RLIMIT_AS, 2, 0)]
)
def test_a_ulimit_leaves_what_the_process_has_not_mapped(monkeypatch, capped, cap, room):
    monkeypatch.setattr(
        resource, "getrlimit", lambda limit: (cap * GIB if limit == capped else resource.RLIM_INFINITY,)
    )
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(vms=3 * GIB, data=2 * GIB))
    assert memory.available_memory() == room * GIB


def test_the_fullest_cgroup_counts_and_its_cached_files_do_not(tmp_path):
    write(tmp_path, {"membership": "0::/jobs/mine", "memory.max": "max"})
    stat = f"anon {7 * GIB}\nactive_file {GIB}\ninactive_file {GIB}"
    write(tmp_path / "jobs", {"memory.max": 10 * GIB, "memory.current": 9 * GIB, "memory.stat": stat})
    write(tmp_path / "jobs/mine", {"memory.max": 6 * GIB, "memory.current": GIB, "memory.stat": "anon 1"})
    assert memory.available_memory() == 3 * GIB


def test_a_cgroup_of_version_1_counts(tmp_path):
    write(tmp_path, {"membership": "4:memory:/job"})
    files = {"memory.limit_in_bytes": 8 * GIB, "memory.usage_in_bytes": 5 * GIB}
    write(tmp_path / "memory/job", files | {"memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}"})
    assert memory.available_memory() == 4 * GIB
