"""Made the folders beside it, with the coseed of commit a53a349: python tests/study/format1/make.py STUDY...

Every later version must open them, so a new format gets new folders rather than another run of this.
"""

import json
import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import coseed

HERE = Path(__file__).parent
SMALL = {"replicas": 2, "runtime.engine": "local", "runtime.batch": 1, "runtime.checkpoint_every": 1e-9}
STUDIES = {
    "lq": {"study": "ts-marl", "arms": ["common", "independent"], "set": SMALL | {"horizon": 40}},
    "switching": {
        "study": "switching",
        "arms": ["ucrl2-mc"],
        "set": SMALL | {"episodes": 6, "environment.horizon": 4},
    },
}
STUDIES["published"] = STUDIES["switching"] | {"set": STUDIES["switching"]["set"] | {"learner.radii": "published"}}
STUDIES["own"] = STUDIES["lq"] | {"set": STUDIES["lq"]["set"] | {"learner.name": "hoarder:Hoarder"}}  # run from HERE
IN_THE_LAST_BATCH = {"lq": 0.875, "own": 0.875, "switching": 0.7, "published": 0.7}


def stop_after(limit, share):
    if share > limit:
        raise KeyboardInterrupt


def make(folder, **options):
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(KeyboardInterrupt):
        coseed.run(out=folder, **options)
    study = json.loads((folder / "study.json").read_text()) | {"folder": "."}
    (folder / "study.json").write_text(json.dumps(study) + "\n")


if __name__ == "__main__":
    with mock.patch("socket.gethostname", lambda: "host"), mock.patch("coseed.reporting.page.write_report"):
        for kind in sys.argv[1:]:
            options = STUDIES[kind]
            make(HERE / f"{kind}-finished", **options)
            make(HERE / f"{kind}-interrupted", progress=partial(stop_after, IN_THE_LAST_BATCH[kind]), **options)
