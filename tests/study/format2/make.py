"""Made the folders beside it, when format 2 was new: python -m tests.study.format2.make STUDY...

Every later version must open them, so a new format gets new folders rather than another run of this.
"""

import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest

from coseed.storage.files import checksum
from tests.study.format1 import make as format1
from tests.virtual_time import DIE, in_place_of_ray

HERE = Path(__file__).parent
STUDIES = {kind: format1.STUDIES[kind] for kind in ("lq", "own", "published")}
LIVE = {"replicas": 1, "horizon": 40, "live.period": 1}


def make(folder, **options):
    """As for format 1, but the list of files must agree with a study.json that names no folder of this machine."""
    format1.make(folder, **options)
    with (folder / ".coseed-files").open("r+") as manifest:
        lines = [line for line in manifest if not line.endswith("  study.json\n")]
        manifest.seek(0)
        manifest.writelines([f"{checksum(folder / 'study.json')}  study.json\n", *lines])
        manifest.truncate()


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch, chdir(format1.HERE):  # where hoarder.py is
        patch.setattr("socket.gethostname", lambda: "host")
        patch.setattr("coseed.reporting.page.write_report", lambda *given, **options: None)
        for kind in sys.argv[1:]:
            if kind == "live":
                in_place_of_ray(patch).script = {(1, 5): 2.5, (2, 20): DIE}
                make(HERE / "live-finished", study="ts-marl", arms=["common"], set=LIVE)
                continue
            stop = partial(format1.stop_after, format1.IN_THE_LAST_BATCH[kind])
            make(HERE / f"{kind}-finished", **STUDIES[kind])
            make(HERE / f"{kind}-interrupted", progress=stop, **STUDIES[kind])
