"""What a run's process does: set itself up, train, and say how it ended."""

import gc
import time
import traceback
from collections.abc import Callable
from dataclasses import replace

import torch

from gnnscale.config.plan import Plan
from gnnscale.engine.ranks import RankLost, Ranks
from gnnscale.errors import UserError, explain
from gnnscale.jobs.job import RANK_LOST, SEE_LOG, Job, Outcome, Stage
from gnnscale.jobs.machine import open_device
from gnnscale.jobs.training import Training
from gnnscale.ops.startup import load_kernels
from gnnscale.runs.result import Result
from gnnscale.runtime.console import console


def work(job: Job, tell: Callable[[Stage], None], may_retire: bool) -> Outcome | Stage:
    console.quiet = job.rank > 0 or job.is_trial
    result = Result()
    ending = Result("finished")
    trace = None
    try:
        Plan.of(job.config)  # so that a wrong key stops the run before kernels are compiled
        if load_kernels() and may_retire:
            return Stage.COMPILED
        gc.freeze()
        gc.enable()
        tell(Stage.LOADED)
        device = open_device(job.config.hardware, job.local_rank, job.local_ranks)
        ranks = Ranks(job.rank, job.ranks, device)
        ranks.join(job.rendezvous)
        Training(job, ranks, result, tell).run()
    except KeyboardInterrupt:
        ending = Result("interrupted", "The run was interrupted.")
    except Exception as failure:
        ending = _ending(failure, job)
        trace = traceback.format_exc()
    result.seconds.total = round((result.seconds.total or 0) + time.time() - job.started, 6)
    return Outcome(replace(result, status=ending.status, error=ending.error), trace)


def _ending(failure: Exception, job: Job) -> Result:
    is_allocation = "can't allocate memory" in str(failure)
    if is_allocation or isinstance(failure, MemoryError | torch.OutOfMemoryError):
        return job.out_of_memory()
    if isinstance(failure, RankLost):
        return Result("failed", RANK_LOST)
    if isinstance(failure, UserError | OSError):
        return Result("failed", explain(failure))
    where = f" on rank {job.rank}" if job.ranks > 1 else ""
    return Result("failed", f"{type(failure).__name__}{where}: {failure}.{SEE_LOG}")
