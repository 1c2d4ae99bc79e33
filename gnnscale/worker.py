"""One run, inside its own process: from a resolved config to a result."""

import importlib.metadata
import logging
import platform
import time
from typing import Any

import numba
import torch

from gnnscale import ops
from gnnscale.assemble import maker
from gnnscale.config import Config
from gnnscale.console import log, say
from gnnscale.data import store
from gnnscale.data.inductive import training_part
from gnnscale.engine.adam import Adam
from gnnscale.engine.fit import Fit, Schedule
from gnnscale.engine.learner import Learner, Predictor
from gnnscale.engine.meter import Meter, tune_allocator
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.records import RunFolder
from gnnscale.sampling.sampler import pick
from gnnscale.tasks import Classification


def work(config: Config, folder: RunFolder, started: float) -> None:
    """Run, and leave a result however it ends."""
    handler = logging.FileHandler(folder.log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    tune_allocator()
    meter, status, error = Meter(), "finished", None
    found: dict[str, Any] = {"seconds": {}}
    try:
        _run(config, folder, meter, found)
    except KeyboardInterrupt:
        status, error = "interrupted", "The run was interrupted."
    except Exception as failure:
        log.info("The run failed.", exc_info=True)
        status, error = _explain(failure, folder)
    seconds = {"total": time.time() - started, **meter.seconds, **found.pop("seconds")}
    rounded = {name: value and round(value, 6) for name, value in seconds.items()}
    folder.write_result(status, error, seconds=rounded, peak_memory_mib=meter.summary(), **found)


def _explain(failure: Exception, folder: RunFolder) -> tuple[str, str]:
    if isinstance(failure, MemoryError) or "can't allocate memory" in str(failure):
        return (
            "out_of_memory",
            "Out of memory. Lower sampler.batch_size or model.hidden, or pick another sampler.",
        )
    if isinstance(failure, UserError):
        return "failed", str(failure)
    if isinstance(failure, OSError):
        return "failed", f"{failure}. Check the path, its permissions and the free disk space."
    return "failed", f"{type(failure).__name__}: {failure}. The traceback is in {folder.log}."


def _run(config: Config, folder: RunFolder, meter: Meter, found: dict[str, Any]) -> None:
    """Adds to `found` as it goes, so that a failed run records what it got to."""
    found["environment"] = _environment(config)
    make_source = maker("dataset", config.dataset)
    make_network, make_sampler = maker("model", config.model), maker("sampler", config.sampler)
    with meter.phase("prepare"):
        data = store.load(make_source(), config.dataset.get("split_seed", 0))
        training = training_part(data) if config.dataset.get("inductive") else data
    found["graph"] = _describe(config.dataset["name"], data)
    meter.mark_idle()

    train, labelled = config.train, len(data.train)
    # A fixed prior on the weights, 5e-4 at Cora's 140 labels, counts for less as labels grow.
    weight_decay = pick(train.weight_decay, min(5e-4, 0.07 / labelled))
    patience = pick(train.patience, min(50, max(10, 100_000 // labelled)))
    loaded, task = meter.seconds["prepare"], Classification()
    with meter.phase("prepare"):
        torch.default_generator.manual_seed(config.seed)
        network = make_network(data.features.shape[1], len(data.classes))
        optimizer = Adam(network.parameters(), train.lr, weight_decay)
        learner = Learner(network, training, make_sampler, task, optimizer)
        predictor = Predictor(network, data, make_sampler)
    found["seconds"]["precompute"] = meter.seconds["prepare"] - loaded
    found["metric"] = task.metric
    found["sampler"] = _describe_sampler(config, learner)
    found["train"] = {"weight_decay": weight_decay, "patience": patience}

    fit = Fit(
        learner,
        predictor,
        Schedule(config.seed, train.epochs, train.max_steps, patience),
        meter,
        folder,
    )
    try:
        fit.run()
        found["test"], _ = fit.evaluate(data.test)
    finally:
        done = fit.progress
        if done.best_epoch:
            found.update(
                val=done.best_val, best_epoch=done.best_epoch, epochs=done.epoch, steps=done.steps
            )
            found["seconds"]["to_best"] = done.seconds_to_best
        if done.timed_steps:
            found["seconds"]["step"] = done.step_seconds / done.timed_steps


def _environment(config: Config) -> dict[str, Any]:
    if config.hardware.name == "cuda":
        raise UserError("hardware=cuda needs an NVIDIA GPU and its kernels. Use hardware=cpu.")
    return {
        "gnnscale": importlib.metadata.version("gnnscale"),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "numba": numba.__version__,
        "machine": platform.machine(),
        "threads": ops.set_threads(config.hardware.threads),
    }


def _describe(name: str, data: Dataset) -> dict[str, int]:
    graph, width = data.graph, data.features.shape[1]
    sizes = {"train": len(data.train), "val": len(data.val), "test": len(data.test)}
    say(
        f"{name}: {graph.nodes:,} nodes, {graph.edges:,} directed edges (mean degree {graph.edges / graph.nodes:.1f}), "
        f"{width:,} features, {len(data.classes):,} classes",
        "bold",
    )
    for note in [*data.notes, ", ".join(f"{size:,} {part}" for part, size in sizes.items())]:
        say(f"  {note}")
    return {
        "nodes": graph.nodes,
        "edges": graph.edges,
        "features": width,
        "classes": len(data.classes),
        **sizes,
    }


def _describe_sampler(config: Config, learner: Learner) -> dict[str, Any]:
    sampler, model = learner.sampler, config.model["name"]
    settings = sampler.settings()
    if not learner.network.uses_edges:
        settings = {
            "batch_size": sampler.batch_size,
            "note": f"{model} takes only a batch size from the sampler",
        }
    listed = ", ".join(f"{key} {value}" for key, value in settings.items())
    say(
        f"{model} with {config.sampler['name']}: {listed}; {sampler.steps:,} steps an epoch", "bold"
    )
    return {"name": config.sampler["name"], "steps_per_epoch": sampler.steps, **settings}
