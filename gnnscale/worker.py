"""What a run's process does: set itself up, run, and say how it ended."""

import logging
import time
from typing import Any

import torch

from gnnscale import ops
from gnnscale.console import console, log
from gnnscale.engine.hardware import open_device
from gnnscale.engine.meter import Meter, tune_allocator
from gnnscale.engine.ranks import RankLost, Ranks
from gnnscale.errors import UserError
from gnnscale.job import RANK_LOST, Job, Outcome, out_of_memory
from gnnscale.run import Run


def work(job: Job) -> Outcome:
    config, hardware, folder = (
        job.config,
        job.config.hardware,
        job.folder if job.rank == 0 else None,
    )
    console.quiet = job.rank > 0
    tune_allocator()
    meter, status, error = Meter(job.budget), "finished", None
    found: dict[str, Any] = {"seconds": {}, "peak_memory_mib": {}}
    try:
        if folder:
            handler = logging.FileHandler(folder.log)
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            log.addHandler(handler)
            log.setLevel(logging.INFO)
            logging.raiseExceptions = False  # a full disk is reported once, by the checkpoint
        ops.set_threads(hardware.threads, hardware.processes)
        ranks = Ranks(
            job.rank,
            job.ranks,
            open_device(hardware.name, job.local_rank, hardware.precision, job.budget),
        )
        meter.gpu = ranks.device.type == "cuda"
        ranks.join(job.rendezvous)
        Run(config, folder, ranks, meter, found)()
    except KeyboardInterrupt:
        status, error = "interrupted", "The run was interrupted."
    except Exception as failure:
        log.info("The run failed.", exc_info=True)
        status, error = _explain(failure, job)
    seconds = {**meter.seconds, **found["seconds"]}
    seconds["total"] = time.time() - job.started + meter.earlier_seconds
    found["seconds"] = {name: round(value, 6) for name, value in seconds.items()}
    found["peak_memory_mib"] |= meter.summary()
    return Outcome(status, error, found)


def _explain(failure: Exception, job: Job) -> tuple[str, str]:
    if isinstance(failure, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(
        failure
    ):
        return "out_of_memory", out_of_memory(job.config)
    if isinstance(failure, RankLost):
        return "failed", RANK_LOST
    if isinstance(failure, UserError):
        return "failed", str(failure)
    if isinstance(failure, OSError):
        return "failed", f"{failure}. Check the path, its permissions and the free disk space."
    return "failed", f"{type(failure).__name__}: {failure}. The traceback is in the run's run.log."
