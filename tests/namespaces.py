"""Running a command on a machine of its own, with no route out, and reading what it did on the network."""

import re
import shutil
import subprocess

import pytest

# Its processes end with it, and it sees no others.
ISOLATED = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
_CALLS = "bind,listen,connect,sendto,sendmsg,sendmmsg"


def traced(trace):
    return ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "-s0", "-e", f"trace={_CALLS}", "-o", str(trace)]


def require_namespaces():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip", "strace"))):
        pytest.skip("this needs unshare, nsenter, ip and strace")
    probe = [*ISOLATED, *traced("/dev/null"), "ip", "link", "add", "type", "veth"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this needs the right to make and trace network namespaces")


def endpoints(trace, calls):
    """Each (address, port) that one of these system calls named."""
    pattern = rf'^\d+ +(?:{calls})\(.*?sin6?_port=htons\((\d+)\).*?"(?:::ffff:)?([0-9a-f.:]+)"'
    return {(address, int(port)) for port, address in re.findall(pattern, trace.read_text(), re.M)}
