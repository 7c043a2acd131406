"""Starting a command so that everything it starts can be found again, and a Ray of several nodes on loopback."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from inspect import signature
from pathlib import Path

import psutil

from coseed.runtime.engines.ray.compat import configured
from coseed.runtime.engines.ray.janitor import MARKER
from coseed.runtime.engines.ray.session import loopback_ray

COSEED = [sys.executable, "-m", "coseed"]
PATIENCE = 300  # seconds after which anything here counts as hung
ROOT = Path(__file__).parent.parent
_TAG = "COSEED_WATCHED"


def wait_until(condition, seconds=PATIENCE, pause=0.02):
    stop = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > stop:
            raise TimeoutError(f"{condition} did not come true in {seconds} s")
        time.sleep(pause)
    return value


def on_python_path(*folders):
    """PYTHONPATH with these folders first. The rest stays, since it may select the version of Ray."""
    return {"PYTHONPATH": os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])}


def titled(processes, title):
    """Those of these processes whose command line starts with `title`, as Ray's actors' do with their class."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(title):
                found.append(process)
    return found


class Command:
    """A child with its own process group, and a tag in its environment that all its descendants inherit."""

    def __init__(self, arguments, env=(), cwd=None):
        self._tag = secrets.token_hex(8)
        clean = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", MARKER))}
        self._files = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, arguments)),
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            env=clean | {_TAG: self._tag, "SPT_NOENV": "1"} | dict(env),
            cwd=cwd,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        with suppress(TimeoutError):
            wait_until(lambda: not self.family(), 20)  # a janitor gets its chance first
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        for file in self._files:
            file.close()

    @property
    def running(self):
        return self.process.poll() is None

    def family(self):
        """The live processes that descend from the command, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(_TAG) == self._tag:
                    found.append(process)
        return found

    def signal_all(self, number):
        """As a batch system ends a job: the command first, then every process that descends from it."""
        descendants = [process for process in self.family() if process.pid != self.process.pid]
        self.process.send_signal(number)
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    @contextmanager
    def paused(self):
        """The command's own process stands still, or has ended. Its descendants go on."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            if self.running:
                os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def ray_folders(self):
        return list(Path("/tmp").glob(f"coseed-{self.process.pid}-*"))

    def errors_so_far(self):
        return os.pread(self._files[1].fileno(), 2**20, 0).decode(errors="replace")

    def finish(self):
        """The exit status. What was printed is then in `output` and `errors`."""
        status = self.process.wait(PATIENCE)
        for file in self._files:
            file.seek(0)
        self.output, self.errors = (file.read() for file in self._files)
        return status

    def leftovers(self, seconds=30):
        """The processes, with their sockets, and the folders that still exist after this long."""
        with suppress(TimeoutError):
            wait_until(lambda: not self.family() and not self.ray_folders(), seconds)
        return self.family() + self.ray_folders()


@contextmanager
def loopback_cluster(tokens=True):
    """A head without cores, to which `add_node` adds real nodes. It gives up a dead node within seconds."""
    with loopback_ray(), configured({} if tokens else {"RAY_AUTH_MODE": "disabled"}):
        from ray.cluster_utils import Cluster

        health = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "health_check_failure_threshold": 3,
        }
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": health}
        # Older Rays take the mode from the environment, and newer ones from this argument.
        mode = {"enable_token_auth": tokens} if "enable_token_auth" in signature(Cluster).parameters else {}
        cluster = Cluster(initialize_head=True, head_node_args=head, **mode)
        try:
            yield cluster
        finally:
            for node in cluster.list_all_nodes():
                node.kill_all_processes(check_alive=False)
