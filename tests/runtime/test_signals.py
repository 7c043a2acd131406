"""Shielded processes by themselves. Those of a real Ray are in test_ray_session.py."""

import signal
import subprocess
import sys

import psutil

from coseed.runtime.system.signals import ENDING, ShieldedProcess
from tests.processes import wait_until

PARENT = "import subprocess; print('alive', flush=True); subprocess.run(['sleep', '60']); input()"


def test_a_shielded_process_outlives_every_ending_signal_and_is_terminated_with_its_children():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    with ShieldedProcess([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        for number in ENDING:
            parent.send_signal(number)
        assert parent.stdout.readline() == b"alive\n"
        (child,) = wait_until(psutil.Process(parent.pid).children)
        parent.terminate()
        assert parent.wait() == -signal.SIGKILL
    wait_until(lambda: not child.is_running(), 30)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == before
