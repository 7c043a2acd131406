"""How many cores a run may take."""

import os

_SAMPLE_SECONDS = 0.05


def free_cores() -> int:
    """As many as this process may use, and as other work leaves idle just now."""
    import psutil
    from numba import config

    idle = (os.cpu_count() or 1) * (1 - psutil.cpu_percent(_SAMPLE_SECONDS) / 100)
    return min(int(config.NUMBA_DEFAULT_NUM_THREADS), round(idle))
