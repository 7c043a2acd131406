"""An engine for live runs in this process, with a clock that moves only when the plant waits or a test says so."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

from coseed.runtime import scheduler
from coseed.runtime.live.pacing import LiveRun
from coseed.runtime.wire.host import Host
from coseed.runtime.wire.messages import ROUND, read_request

DIE, HANG = "die", "hang"
PROMPT, RESTART = 2**-10, 5.5  # in seconds, which are periods in most tests


class VirtualGroup:
    """Also the link and the clock. `script` maps (agent, step) to the seconds of that answer, DIE or HANG, once."""

    def __init__(self):
        self.time, self.script, self.sent, self.losses, self.usual = 0.0, {}, [], [], PROMPT

    def run_live(self, job, on_news, record):
        self._on_news = on_news
        self._job, self._hosts, self._replies, self._arrivals = job, {}, {}, {}
        self.run = LiveRun(job.plant, job.live, job.agents_by_actor, self, self.settings, lambda: self.time)
        self._arrivals = dict.fromkeys(range(len(job.agents_by_actor)), self.time)
        before = len(self.losses)
        return self.run.run(), len(self.losses) - before

    def attach(self, actor, end):
        self._hosts[actor] = end

    def detach(self, actor):
        del self._hosts[actor]
        self._replies.pop(actor, None)

    def send(self, actor, request):
        assert actor not in self._replies
        kind, step, *_ = read_request(request)
        fate = PROMPT
        if kind == ROUND and hasattr(self.run, "_plant"):
            self.sent.append((actor + 1, step))
            fate = self.script.pop((actor + 1, step), self.usual)
        if fate == DIE:
            self._replies[actor] = self.time + PROMPT, None
        elif fate != HANG:
            self._replies[actor] = self.time + fate, self._hosts[actor].respond(request)

    def poll(self, seconds):
        team = self.run.team
        self._on_news(self.run.step, self.run.so_far)
        while team.losses:
            actor, cause = team.losses.popleft()
            self.losses.append(cause)
            self._arrivals[actor] = self.time + RESTART
        self.time = max(self.time, min([self.time + seconds, *(at for at, _ in self._replies.values())]))
        for actor in [actor for actor, at in self._arrivals.items() if at <= self.time]:
            del self._arrivals[actor]
            names = self._job.agents_by_actor[actor]
            team.arrivals.append((actor, Host({index: self._job.agents[index] for index in names}, names, None)))
        due = [actor for actor, (at, _) in self._replies.items() if at <= self.time]
        return [(actor, self._replies.pop(actor)[1]) for actor in due]

    def close(self):
        pass


def in_place_of_ray(monkeypatch):
    group = VirtualGroup()

    @contextmanager
    def process_groups(workload, stopping):
        group.settings = workload.settings
        yield [group]

    monkeypatch.setitem(scheduler.ENGINES, "ray", SimpleNamespace(check=lambda _: None, process_groups=process_groups))
    for name in ("collect", "freeze"):  # which take longer than a whole run
        monkeypatch.setattr(f"gc.{name}", lambda: None)
    monkeypatch.setattr("coseed.execution.batches.ray_session", lambda address: nullcontext())
    return group
