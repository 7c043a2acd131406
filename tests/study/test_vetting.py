"""Code whose results depend on the batch or on hidden randomness is stopped, and other code is not."""

# ruff: noqa: NPY002
import itertools
import os
import random
import resource
import sys
import threading
import time
import warnings
from copy import deepcopy
from functools import cache, lru_cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import qmc

import coseed
from coseed.agents.lq.learners.recommended import Recommended
from coseed.runtime.scheduler import run_tasks
from coseed.runtime.user_code.sources import _installed
from coseed.runtime.user_code.watch import UNSEEDED, global_randomness
from tests.lq_studies import digest, papers_study, run_one


def study(kind, changes=None):
    return papers_study({"learner.name": kind} | (changes or {}), horizon=30, replicas=1)


def plain(push, build=lambda self: None):
    class Mine(coseed.PlainAgent):
        box = SimpleNamespace(total=0.0)

        def __init__(self, briefing):
            self.briefing = briefing
            build(self)

        def act(self, step, x1, x):
            return -0.5 * x + push(self, step, x)

    return Mine


def batched(push):
    return type("Mine", (coseed.BatchedAgent,), {"act": lambda self, step, x1, x: -0.5 * x + push(self, step, x)})


def hooked(push, base=coseed.Learner):
    class Mine(base):
        def __init__(self, knowledge):
            super().__init__(knowledge)
            self.seen = []

        def model(self, episode):
            return episode.sample() + push(self, episode)

    return Mine


def class_body(self, step, x):
    self.box.total += x[0]
    return 1e-9 * self.box.total


def first_seen_by_a_thread():
    local = threading.local()
    return plain(lambda self, step, x: vars(local).setdefault(str(step), x[0]) * 0.01)


def first_seen(after=0):
    seen = {}
    return plain(lambda self, step, x: step > after and seen.setdefault(step, x[0]) * 0.01)


def first_seen_in_a_function_cache(make=plain, after=0):
    @lru_cache(1_000)
    def slot(step):
        return []

    def push(self, step, x):
        slot(step).append(x.flat[0])
        return step > after and slot(step)[0] * 0.01

    return make(push)


def first_seen_behind_a_lock(after):
    seen, lock = {}, threading.Lock()

    def push(self, step, x):
        with lock:
            return step > after and seen.setdefault(step, x[0]) * 0.01

    return plain(push)


def counted(make, push):
    calls = [0]

    def counting(*_):
        calls[0] += 1
        return push(calls[0])

    return make(counting)


def from_one_generator(seed):
    rng = np.random.default_rng(seed)
    return batched(lambda *_: rng.normal())


def late_diary(self, episode):
    self.seen.append(1)
    return (episode.step > 100) * len(self.seen) / 1e3


def unseeded(self):
    self.rng = np.random.default_rng()


class Forgetful(coseed.PlainAgent):
    total = 0

    def act(self, step, x1, x):
        self.total += 0.01
        return -0.5 * x + self.total

    def state(self):
        return {}

    def restore(self, state):
        pass


WRONG = {
    "an object in the class body": (lambda: plain(class_body), "variable of its class or module"),
    "a counter in the module": (lambda: counted(plain, lambda calls: 1e-3 * calls), "variable of its class"),
    "what the first replica saw": (first_seen, "two different batches.*variable of its class"),
    "a thread's cache": (first_seen_by_a_thread, "two different batches.*a cache"),
    "functools.lru_cache": (first_seen_in_a_function_cache, "two different batches.*a cache"),
    "np.random": (lambda: plain(lambda *_: np.random.normal()), "use of np.random.*briefing.rng"),
    "random": (lambda: plain(lambda *_: random.random()), "use of random"),
    "an unseeded generator": (lambda: plain(lambda self, *_: self.rng.normal(), unseeded), r"default_rng\(\)"),
    "the clock": (lambda: plain(lambda *_: time.perf_counter() % 1), "the clock"),
    "an incomplete state()": (lambda: Forgetful, "state that a checkpoint does not hold"),
    "mixed rows": (lambda: batched(lambda self, step, x: 0.01 * x.mean()), "rows that are mixed"),
    "the batch's size": (lambda: batched(lambda self, step, x: 1 / len(x)), "two different batches"),
    "draws by row": (
        lambda: batched(lambda self, step, x: np.random.default_rng(step).normal(size=x.shape)),
        "batches.*briefing.normals",
    ),
    "a seeded generator in the module": (lambda: from_one_generator(0), "variable of its class"),
    "an unseeded one": (lambda: from_one_generator(None), "variable of its class"),
    "a hook that appends": (
        lambda: hooked(lambda self, episode: self.seen.append(1) or 1e-6 * len(self.seen)),
        "changed in place.*episode.notes",
    ),
    "a hook with np.random": (lambda: hooked(lambda *_: 0.1 * np.random.normal()), "use of np.random"),
}
LATE = {
    "np.random": (lambda: plain(lambda self, step, x: step > 110 and np.random.normal()), "use of np.random"),
    "a generator": (lambda: plain(lambda self, step, x: step > 110 and self.rng.normal(), unseeded), "no seed"),
    "a new generator": (
        lambda: plain(lambda self, step, x: step > 110 and np.random.default_rng().normal()),
        "no seed",
    ),
    "the clock": (lambda: plain(lambda self, step, x: step > 110 and time.perf_counter() % 1), "the clock"),
    "SciPy's design": (lambda: plain(lambda self, step, x: step == 120 and qmc.Halton(1).random()[0]), "no seed"),
    "a counter": (lambda: counted(plain, lambda calls: calls > 2_000), "variable of its class"),
    "a cache": (lambda: first_seen(after=110), "variable of its class"),
    "functools.lru_cache": (lambda: first_seen_in_a_function_cache(after=110), "a cache"),
    "a cache behind a lock": (lambda: first_seen_behind_a_lock(after=110), "variable of its class"),
    "a hook": (lambda: hooked(late_diary), "attribute"),
    "a hook on the default learner": (lambda: hooked(late_diary, Recommended), "attribute"),
}


@pytest.mark.parametrize("name", WRONG)
def test_code_that_cannot_be_repeated_is_stopped_with_the_likely_cause(name):
    make, cause = WRONG[name]
    with pytest.raises(coseed.AgentError, match=rf"^agent \d was stopped by step \d+ of a trial: .*{cause}"):
        run_one(study(make()))


@pytest.mark.parametrize("name", LATE)
def test_what_matters_only_after_the_trial_is_stopped_too(name):
    make, cause = LATE[name]
    with pytest.raises(coseed.AgentError, match=f"when a replica was run again.*{cause}"):
        run_one(study(make(), {"horizon": 140, "replicas": 6}))


@pytest.mark.skipif("PYTHONHASHSEED" in os.environ, reason="it would give every process the same salt")
def test_on_ray_a_seed_from_the_hash_of_a_text_is_stopped_although_actors_are_forks(ray, monkeypatch):
    monkeypatch.setattr("coseed.runtime.engines.ray.session.connection.spares", None)
    salted = plain(lambda self, step, x: hash("noise") / 2**63)
    with pytest.raises(coseed.AgentError, match="when a replica was run again"):
        run_one(study(salted, {"runtime.engine": "ray", "runtime.agents_per_actor": 3}))


def test_a_stopped_study_stores_no_work_and_resumes_no_further(tmp_path, reused_actors):
    (tmp_path / "dicey.py").write_text(
        "import numpy as np\nclass Agent:\n def __init__(self, briefing): pass\n"
        " def act(self, step, x1, x): return np.random.normal(size=len(x))"
    )
    changes = {"runtime.engine": "ray", "runtime.teams": 2, "runtime.agents_per_actor": 3}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        with pytest.raises(coseed.AgentError, match=r"use of np\.random"):
            coseed.run(study("dicey:Agent", changes), out="out")
    assert not list(tmp_path.glob("out/*/*.npz"))
    with pytest.raises(coseed.AgentError, match=r"use of np\.random"):
        coseed.resume(tmp_path / "out", engine="local", set={"runtime.teams": 1})


@pytest.mark.filterwarnings("error")
def test_numbers_that_are_drawn_on_import_need_a_seed(tmp_path, monkeypatch):
    def run(seed):
        (tmp_path / "features.py").write_text(f"import numpy as np\nW = np.random.default_rng({seed}).normal()")
        return digest(study("drawn:Agent"))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "drawn.py").write_text(
        "import coseed, features\nclass Agent(coseed.PlainAgent):\n def act(self, step, x1, x): return features.W - x"
    )
    assert run(0) == run(0)
    with pytest.raises(coseed.AgentError, match="when its module is imported"):
        run(None)


def test_a_module_that_is_imported_late_may_not_count_for_all_replicas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tally.py").write_text("calls = 0")
    (tmp_path / "lazy.py").write_text(
        "import coseed\nclass Agent(coseed.PlainAgent):\n def act(self, step, x1, x):\n"
        "  import tally\n  tally.calls += step > 110\n  return 1e-3 * tally.calls - 0.5 * x"
    )
    with pytest.raises(coseed.AgentError, match=r"run again.*state that replicas share"):
        run_one(study("lazy:Agent", {"horizon": 120}))


CACHING = """
import coseed
import numpy as np

CACHE = {{}}

def gain(r):
    {fetch}
    return CACHE.setdefault({key}, 0.5 / r)

class Whole(coseed.PlainAgent):
    def __init__(self, briefing, r):
        self.k = gain(r)

    def act(self, step, x1, x):
        return -self.k * x

class Hooked(coseed.Learner):
    def __init__(self, knowledge, r):
        super().__init__(knowledge)
        self.k = gain(r)

    def probing(self, step):
        return self.k
"""


@pytest.mark.parametrize("name", ["Whole", "Hooked"])
def test_a_cache_never_carries_one_arms_options_into_the_next(name, tmp_path, monkeypatch, reused_actors):
    def digests(key, fetch="", **changes):
        (tmp_path / "caching.py").write_text(CACHING.format(key=key, fetch=fetch))
        tables = study(f"caching:{name}", {"learner.options.r": 1} | changes)
        return [arm.summary["digest"] for arm in coseed.run(tables | {"sweep": {"learner.options.r": [1, 2]}})]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere.py").write_text("CACHE = {}")
    right = digests("r")
    assert len(set(right)) == 2
    with pytest.raises(coseed.AgentError, match=r"run again.*variable of its class or module.*r=2"):
        digests("0")
    assert digests("0", "from elsewhere import CACHE") == right
    if name == "Hooked":  # which this process builds too, to compile the kernels
        assert digests("0", **{"runtime.engine": "ray", "runtime.teams": 1, "runtime.agents_per_actor": 3}) == right


SCRIPT = """
import functools
import coseed

CACHE, LAST, R, UNSET = {{}}, None, 1, object()
SENTINEL = UNSET

def in_a_dict(key):
    return CACHE.setdefault(key, 0.5 / R)

def in_a_default(key, cache={{}}):
    return cache.setdefault(key, 0.5 / R)

def in_a_global(key):
    global LAST
    if LAST is None or LAST[0] != key:
        LAST = key, 0.5 / R
    return LAST[1]

def behind_a_sentinel(key):
    global SENTINEL
    if SENTINEL is UNSET or SENTINEL[0] != key:
        SENTINEL = key, 0.5 / R
    return SENTINEL[1]

def in_a_new_attribute(key):
    if not hasattr(Agent, "cache"):
        Agent.cache = {{}}
    return Agent.cache.setdefault(key, 0.5 / R)

def in_a_module_that_is_imported_late(key):
    import scripted
    return vars(scripted).setdefault("LATE", {{}}).setdefault(key, 0.5 / R)

@functools.cache
def in_functools(key):
    return 0.5 / R

class Agent(coseed.{base}):
    def act(self, step, x1, x):
        return -{place}({key}) * x
"""
PLACES = ["in_a_dict", "in_a_default", "in_a_global", "behind_a_sentinel", "in_a_new_attribute", "in_functools"]
PLACES += ["in_a_module_that_is_imported_late"]


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Imports a module anew, as a user's script does once."""

    def imported(place, key, base="PlainAgent", folder=tmp_path):
        sys.modules.pop("scripted", None)
        monkeypatch.syspath_prepend(folder)
        (folder / "scripted.py").write_text(SCRIPT.format(place=place, key=key, base=base))
        import scripted

        return scripted

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield imported
    del sys.modules["scripted"]


def digest_with(module, r):
    module.R = r
    return digest(study(module.Agent, {"horizon": 5}))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*R differs")
@pytest.mark.parametrize(
    ("place", "base"), [*((place, "PlainAgent") for place in PLACES), ("in_a_dict", "BatchedAgent")]
)
def test_a_cache_that_an_earlier_run_has_filled_is_stopped_only_if_it_is_stale(script, place, base):
    honest = script(place, "R", base)
    assert digest_with(honest, 1) != digest_with(honest, 2)
    stale = script(place, "0", base)
    assert digest_with(stale, 1) == digest_with(stale, 1)
    for _ in range(2):
        with pytest.raises(coseed.AgentError, match=r"run again.*(an earlier one|a cache)"):
            digest_with(stale, 2)


@pytest.mark.filterwarnings("ignore:.*R differs")
def test_what_the_user_does_to_a_cache_between_runs_counts(script):
    module = script("in_a_dict", "0")
    first = digest_with(module, 1)
    module.CACHE[0] = 0.25
    second = digest_with(module, 1)
    module.CACHE.clear()
    assert first != second == digest_with(module, 2)


def test_the_cache_of_a_class_that_is_installed_is_no_exception(script, tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    installed = (*_installed(), str(folder))
    monkeypatch.setattr("coseed.runtime.user_code.sources._installed", lambda: installed)
    module = script("in_functools", "0", folder=folder)
    digest_with(module, 1)
    with pytest.raises(coseed.AgentError, match=r"run again.*a cache"):
        digest_with(module, 2)


@pytest.mark.parametrize("teams", [1, 1, 2])  # the second run follows one that was stopped
def test_state_in_the_environment_is_found(teams):
    kind = plain(lambda self, step, x: step > 110 and 0.01 * float(os.environ.setdefault(f"X{step}", str(x[0]))))
    with pytest.raises(coseed.AgentError, match=r"run again.*state that replicas share"):
        run_one(study(kind, {"horizon": 120, "replicas": 4, "runtime.teams": teams}))
    assert "X111" not in os.environ


def test_what_an_import_sets_in_the_environment_stays(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "homely.py").write_text("import os\nos.environ['HOMELY'] = '0'")
    installed = (*_installed(), str(tmp_path))
    monkeypatch.setattr("coseed.runtime.user_code.sources._installed", lambda: installed)
    run_one(study(plain(lambda self, step, x: float(os.environ["HOMELY"]), lambda self: __import__("homely"))))
    del os.environ["HOMELY"], sys.modules["homely"]


@pytest.mark.parametrize(("make", "after"), [(plain, 1_500), (batched, 300)])
def test_a_count_that_matters_only_in_the_last_batch_is_stopped(make, after):
    changes = {"replicas": 20, "runtime.batch": 5}
    with pytest.raises(coseed.AgentError, match=r"run again.*variable of its class"):
        run_one(study(counted(make, lambda calls: calls > after), changes))


@pytest.mark.parametrize("batch", [1, 2, 3])
@pytest.mark.parametrize(
    "push", [lambda step, x: x[-1] / (1 + np.exp(130 - step)), lambda step, x: (step > 130) * len(x)]
)
def test_late_mixing_is_stopped_whatever_the_batches(push, batch):
    kind = batched(lambda self, step, x: 0.1 * push(step, x))
    with pytest.raises(coseed.AgentError, match="rows that are mixed"):
        run_one(study(kind, {"horizon": 135, "replicas": 6, "runtime.batch": batch}))


@pytest.mark.parametrize("replicas", [1, 2, 5])
@pytest.mark.parametrize("mix", [np.mean, lambda x: x[0], lambda x: x[-1]])
def test_rows_that_are_mixed_ever_so_gradually_are_stopped(mix, replicas):
    kind = batched(lambda self, step, x: 0.1 * mix(x) / (1 + np.exp(130 - step)))
    with pytest.raises(coseed.AgentError, match=r"by step 12\d of a trial.*rows that are mixed"):
        run_one(study(kind, {"horizon": 140, "replicas": replicas}))


@pytest.mark.parametrize(
    "push",
    [
        lambda self, step, x: step > 110 and 0.1 * x / np.linalg.norm(x),
        lambda self, step, x: step > 110 and 0.01 * x.mean(),
        lambda self, step, x: step == 130 and 0.1 * (len(x) % 4),
    ],
)
@pytest.mark.parametrize("replicas", [1, 5])
def test_rows_that_are_mixed_after_the_trial_are_stopped(push, replicas):
    with pytest.raises(coseed.AgentError, match=r"by step 1[13]\d of a trial.*rows that are mixed"):
        run_one(study(batched(push), {"horizon": 140, "replicas": replicas}))


@pytest.mark.filterwarnings("error")
def test_round_off_that_grows_raises_no_alarm_and_the_saved_file_is_the_runs(tmp_path):
    def push(self, step, x):
        if step == 300:
            np.save(tmp_path / "last", x)
        return len(x) * 1e-16 * 1.11**step

    arm = run_one(study(batched(push), {"horizon": 300, "replicas": 5, "record.trace": list(range(5))}))
    assert (arm["trace_x"][:, -1, -1:] == np.load(tmp_path / "last.npy")).all()


@pytest.mark.parametrize(
    ("make", "is_kept"),
    [*itertools.product([lambda: np.random.default_rng(), random.Random], [True, False]), (lambda: np.random, False)],
)
def test_an_unseeded_draw_in_a_single_replica_is_stopped(make, is_kept):
    changes = {"replicas": 9, "runtime.batch": 3, "record.trace": [6]}
    rare = run_one(study(plain(lambda *_: 0.0), changes))["trace_x"][0, 20, -1]

    def build(self):
        self.own = is_kept and make()

    kind = plain(lambda self, step, x: float(x[0] == rare and (self.own or make()).random()), build)
    with pytest.raises(coseed.AgentError, match=r"run again.*its use of (a generator with no seed|np\.random)"):
        run_one(study(kind, changes))


def test_generators_with_seeds_and_their_copies_are_not_taken_for_unseeded():
    before = global_randomness()[UNSEEDED]
    deepcopy([np.random.default_rng(0), random.Random(0), (lambda: np.random.RandomState(0))()])
    assert global_randomness()[UNSEEDED] == before
    np.random.PCG64()
    assert global_randomness()[UNSEEDED] == before + 1


def test_a_warm_start_from_a_file_of_its_own_is_stopped(tmp_path):
    def load(self):
        self.start = float(np.load(file)) if (file := tmp_path / "warm.npy").exists() else 0.0

    def push(self, step, x):
        if step == 120:
            np.save(tmp_path / "warm", self.start + 0.1)
        return self.start

    for _ in range(2):
        with pytest.raises(coseed.AgentError, match="reads back a file which it writes"):
            run_one(study(plain(push, load), {"horizon": 120}))


@pytest.mark.parametrize("at", [1, 120])
def test_an_error_that_only_the_extra_calls_cause_says_so(tmp_path, at):
    def push(self, step, x):
        if step == at and self.briefing.agent == 1:
            (tmp_path / "once").open("x").close()
        return 0.0

    with pytest.raises(coseed.AgentError, match=r"(?s)FileExistsError.*An extra call had written"):
        run_one(study(plain(push), {"horizon": 120}))


@pytest.mark.parametrize("make", [np.array, list])
def test_act_may_return_a_buffer_that_replicas_share(make):
    buffers = {}

    def act(self, step, x1, x):
        buffer = buffers.setdefault(len(x), make(x))
        buffer[:] = -0.5 * x + 0.0
        return buffer

    kind, changes = type("Mine", (coseed.PlainAgent,), {"act": act}), {"replicas": 3}
    assert digest(study(kind, changes)) == digest(study(plain(lambda *_: 0.0), changes))


class Entry:
    pickled = 0

    def __reduce__(self):
        Entry.pickled += 1
        return bytes, (bytes(1_000),)


def test_the_checks_do_not_read_through_a_growing_log():
    log, before = [], Entry.pickled
    kind = plain(lambda self, step, x: log.append(Entry()) or 0.0)
    run_one(study(kind, {"replicas": 40, "runtime.batch": 10}))
    assert Entry.pickled - before < len(log) / 10


def lazily_cached():
    table = {}
    return plain(lambda self, step, x: table.setdefault(step % 3, 0.0))


@cache
def nothing(step):
    return 0.0


def timed(self):
    self.began = time.perf_counter()


RIGHT = {
    "a cache": lazily_cached,
    "functools.cache": lambda: plain(lambda self, step, x: nothing(step)),
    "a counter": lambda: counted(plain, lambda calls: 0.0),
    "a timer": lambda: plain(lambda *_: 0.0, timed),
    "printing": lambda: plain(lambda *_: print("step") or 0.0),
    "a batched counter": lambda: counted(batched, lambda calls: 0.0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("replicas", [1, 3])
def test_harmless_state_raises_no_alarm(name, replicas):
    changes = {"replicas": replicas}
    assert digest(study(RIGHT[name](), changes)) == digest(study(plain(lambda *_: 0.0), changes))


@pytest.mark.filterwarnings("error")
def test_an_open_log_and_a_hooks_own_diary_raise_no_alarm(tmp_path):
    with (tmp_path / "log").open("w") as log:
        run_one(study(plain(lambda self, step, x: 0 * log.write(f"{step}\n"))))
    assert "".join(f"{step}\n" * 3 for step in range(1, 31)) in (tmp_path / "log").read_text()
    assert digest(study(hooked(lambda self, e: self.seen.append(e.step) or 0))) == digest(study(hooked(lambda *_: 0)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_rounding_that_varies_with_the_batch_raises_no_alarm_even_in_a_chaotic_loop(precision):
    def push(self, step, x):
        return np.sin(50 * x) * (1 + len(x) * float(np.finfo(precision).eps))

    assert run_one(study(batched(push), {"horizon": 100})).summary["diverged"] == 0


@pytest.mark.parametrize("changes", [{}, {"replicas": 3}, {"unknown.draw": "prior", "learner.prior_cov": 0.01}])
def test_the_file_that_an_agent_writes_last_is_of_the_real_run(tmp_path, changes):
    calls, changes = [], changes | {"record.trace": [changes.get("replicas", 1) - 1]}
    saving = plain(lambda self, step, x: calls.append(1) or (step == 30 and np.save(tmp_path / "last", x)) or 0.0)
    assert run_one(study(saving, changes))["trace_x"][0, -1, -1] == np.load(tmp_path / "last.npy")


def test_the_checks_leave_no_trace_in_the_users_variables():
    calls = []
    run_one(study(plain(lambda self, step, x: calls.append(step) or 0.0), {"replicas": 2}))
    assert calls == [step for step in range(1, 31) for _ in range(3 * 2)]


def test_a_draw_that_changed_nothing_is_a_warning_that_stays_with_the_results(tmp_path):
    with pytest.warns(UserWarning, match=r"Mine uses np\.random"):
        coseed.run(study(plain(lambda *_: 0 * np.random.random()), {"replicas": 2, "runtime.batch": 1}), out=tmp_path)
    (warning,) = coseed.open_results(tmp_path)["default"].summary["warnings"]
    assert warning.startswith("Mine uses np.random")
    assert "Mine uses np.random" in (tmp_path / "report.html").read_text()


def test_code_that_fails_only_in_the_trials_batches_runs_with_a_warning():
    with pytest.warns(UserWarning, match="is not known.*ValueError"):
        arm = run_one(study(batched(lambda self, step, x: np.zeros((5, 1))), {"replicas": 5}))
    assert len(arm.summary["warnings"]) == 1


def test_code_that_fails_in_the_trial_is_still_stopped_if_it_cannot_be_repeated():
    unrepeatable = batched(lambda self, step, x: np.full((5, 1), resource.getrusage(0).ru_utime % 1))
    with pytest.raises(coseed.AgentError, match="when a replica was run again"):
        run_one(study(unrepeatable, {"replicas": 5}))


def test_state_outside_the_agent_is_never_checkpointed(tmp_path):
    def stop(share):
        if share > 0.5:
            raise KeyboardInterrupt

    for name, kind in {"clean": plain(lambda *_: 0.0), "counting": RIGHT["a counter"]()}.items():
        with pytest.raises(KeyboardInterrupt):
            coseed.run(study(kind, {"runtime.checkpoint_every": 1e-9}), out=tmp_path / name, progress=stop)
    assert [file.parts[-3] for file in tmp_path.rglob("*.checkpoint")] == ["clean"]


def test_only_users_code_is_checked_by_a_trial_for_new_options_and_a_rehearsal_an_arm(monkeypatch):
    def extra_jobs(tables):
        counts = []

        def counting(tasks, **rest):
            counts.append(len(tasks))
            run_tasks(tasks, **rest)

        monkeypatch.setattr("coseed.execution.vetting.run_tasks", counting)
        arms = len(coseed.run(tables))
        return sum(counts) - arms

    class Tuned(coseed.PlainAgent):
        def __init__(self, briefing, noise=0):
            self.noise = noise

        def act(self, step, x1, x):
            return -0.5 * x + (self.noise > 1 and np.random.normal())

    seeds, every_fault = {"seed": [0, 1, 2]}, ("skip", "reseed", "restart", "roundoff", "drop", "delay")
    faults = {"faults": [{"kind": kind, "agent": 2, "rate": 0.1} for kind in every_fault], "learner.beacon": 2}
    assert extra_jobs(study("recommended", {"sweep": seeds})) == 0
    assert extra_jobs(study(hooked(lambda *_: 0), {"sweep": seeds} | faults)) == 1 + 3
    assert extra_jobs(study(Tuned) | {"sweep": seeds | {"learner.options.noise": [0, 1]}}) == 2 + 6
    with pytest.raises(coseed.AgentError, match=r"np\.random.*noise=2"):
        coseed.run(study(Tuned) | {"sweep": {"learner.options.noise": [0, 2]}})


@pytest.mark.slow
def test_a_crash_in_the_trial_ends_only_its_own_process_and_is_counted(tmp_path):
    mark, driver = tmp_path / "crashed", os.getpid()

    def crash_once(*_):
        assert os.getpid() != driver
        try:
            mark.mkdir()  # in one step, since two teams may get here at once
        except FileExistsError:
            return 0.0
        os._exit(1)

    arm = run_one(study(plain(crash_once), {"runtime.teams": 2, "replicas": 2}))
    assert (arm.summary["restarts"], arm.summary["warnings"]) == (1, [])


@pytest.mark.slow
def test_an_agent_that_hangs_is_named_as_without_a_trial(reused_actors):
    changes = {"runtime.engine": "ray", "runtime.teams": 1, "runtime.agents_per_actor": 3, "runtime.deadline": 1}
    with pytest.raises(coseed.AgentError, match=r"agent 1.* step 3"):
        run_one(study(plain(lambda self, step, x: (step == 3 and time.sleep(600)) or 0.0), changes))


@pytest.mark.slow
def test_a_trial_that_alone_misses_the_deadline_does_not_stop_the_run(reused_actors):
    changes = {"runtime.engine": "ray", "runtime.teams": 1, "runtime.agents_per_actor": 3, "runtime.deadline": 2}
    slow = batched(lambda self, step, x: (step == 3 and len(x) > 1 and time.sleep(600)) or 0.0)
    with pytest.warns(UserWarning, match="missed the deadline"):
        assert digest(study(slow, changes)) == digest(study(plain(lambda *_: 0.0)))


class Scribe(coseed.PlainAgent):
    def act(self, step, x1, x):
        briefing = self.briefing
        briefing.horizon -= 1
        briefing._total = getattr(briefing, "_total", 0) + x[0]
        briefing.own.Q[:] += 0.1
        return -0.5 * x + 1e-3 * (briefing.horizon + briefing._total + briefing.own.Q[0, 0])


def test_what_an_agent_does_to_its_briefing_survives_a_resume(tmp_path, blank_report):
    tables, shares = study(Scribe, {"runtime.checkpoint_every": 1e-9}), []

    def stop(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseed.run(tables, out=tmp_path, progress=stop)
    assert coseed.resume(tmp_path, progress=shares.append)["default"].summary["digest"] == digest(tables)
    assert shares[0] > 0.5


def driven(act, episodes=20, **members):
    def build(self):
        self.last, self.calls, self.own, self.table = 0, 0, np.random.default_rng(), {}

    kind = type("Mine", (), {"__init__": build, "act": act} | members)
    environment = {"transitions": np.full((2, 2, 2), 0.5), "costs": [[0, 1], [1, 0]], "horizon": 5}
    tables = {"kind": "switching", "episodes": episodes, "replicas": 1, "environment": environment}
    return tables | {"teams": [{"agents": [{"name": "mine", "policy": kind}]}], "runtime": {"engine": "local"}}


def remembering(self, state, rng):
    action, self.last = self.last, state
    return action


def tiring(after):
    def act(self, state, rng):
        self.calls += 1
        return int(self.calls > after and rng.random() < 0.5)

    return act


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (driven(remembering), "memory of earlier calls"),
        (driven(tiring(300)), "memory of earlier calls"),
        (driven(lambda self, state, rng: int(np.random.random() < 0.02)), "use of np.random"),
        (driven(lambda self, state, rng: int(self.own.random() < 0.02)), "a generator of its own"),
        (driven(lambda *_: 0, probabilities=lambda self, state: self.own.dirichlet([1, 1])), "a generator of its own"),
    ],
)
def test_a_driver_with_memory_or_its_own_randomness_is_stopped(tables, cause):
    with pytest.raises((coseed.InputError, coseed.AgentError), match=f": Mine gave two answers.*{cause}"):
        coseed.run(tables)


def test_a_table_that_depends_on_earlier_calls_is_not_solved():
    with pytest.raises(coseed.InputError, match="policy: Mine gave two answers"):
        coseed.solve(driven(lambda self, state, rng: self.table.setdefault("first", state)))


@pytest.mark.slow
def test_a_driver_whose_memory_shows_late_is_stopped():
    with pytest.raises(coseed.AgentError, match=r"driver 'mine' of team 0 was stopped.*Keep a memory only on self"):
        coseed.run(driven(tiring(1_500), episodes=400))


def test_a_driver_may_cache_and_count():
    counter = itertools.count()

    def act(self, state, rng):
        self.calls += next(counter)
        return self.table.setdefault(state, state) * int(rng.random() < 0.5)

    def probabilities(self, state):
        return [1 - state / 2, state / 2]

    plain = driven(lambda self, state, rng: state * int(rng.random() < 0.5), probabilities=probabilities)
    with warnings.catch_warnings(action="error"):
        assert digest(driven(act, probabilities=probabilities)) == digest(plain)
