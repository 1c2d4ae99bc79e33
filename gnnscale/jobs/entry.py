"""Where a run's process starts and ends. It loads torch before it is given its job."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from gnnscale.runtime import signals
from gnnscale.runtime.environment import allow_own_classes


def enter(pipe: Connection, may_retire: bool) -> None:
    # A terminal sends Ctrl-C to every process. Only the parent's word counts, and it is SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()
    allow_own_classes()
    multiprocessing.set_start_method("fork", force=True)  # else a lock of Numba's outlives the run
    gc.disable()  # collecting among what imports make would take a fifth of their time
    from gnnscale.jobs.worker import work

    try:
        job = pipe.recv()
    except EOFError:  # the config was refused
        os._exit(0)
    if job.rendezvous.startswith("file:"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    signals.stop_on_request()
    sending = threading.Lock()  # the meter's thread speaks too

    def tell(message: object) -> None:
        with sending:
            pipe.send(message)

    tell(work(job, tell, may_retire))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(0)  # unloading torch would take a third of a second


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
