"""A program that does what its options say. It imports little, so that it starts quickly."""

import os
import sys
import time

import msgpack


def send(body):
    os.write(1, len(body).to_bytes(4, "little") + body)


def leave_children():
    """One in the program's group, and a daemon outside it. Both hold its output open."""
    for is_daemon in (False, True):
        if not os.fork():
            if is_daemon:
                os.setsid()
            time.sleep(300)
            os._exit(0)


options = {}
while head := sys.stdin.buffer.read(4):
    body = sys.stdin.buffer.read(int.from_bytes(head, "little"))
    request, answer = msgpack.unpackb(body), None
    if request["type"] == "start":
        options, answer = request["options"], {"version": 1}
        rows, inputs = request["replicas"], request["own"]["inputs"]
    elif request["type"] == "step":
        answer = {"step": request["step"], "u": [[0.0] * inputs] * rows}
    if "log" in options:
        with open(options["log"], "ab") as log:
            log.write(head + body)
    exec(options.get(request["type"], ""))
    send(answer if isinstance(answer, bytes) else msgpack.packb(answer))
exec(options.get("end", ""))
