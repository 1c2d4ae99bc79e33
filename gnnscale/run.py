"""One rank's part of a training run: build the objects that the config names, fit, and test."""

import importlib.metadata
import platform
from dataclasses import asdict, replace
from typing import Any

import numba
import torch

from gnnscale import ops
from gnnscale.assemble import (
    augmented,
    load_dataset,
    make_network,
    make_sampler,
    maker,
    structural_kind,
)
from gnnscale.config import Config
from gnnscale.console import say
from gnnscale.data.inductive import training_part
from gnnscale.data.summary import describe, sizes
from gnnscale.engine.adam import Adam
from gnnscale.engine.auto import Chooser, Setting
from gnnscale.engine.fit import Fit, Schedule, Step
from gnnscale.engine.infer import Inference
from gnnscale.engine.journal import Journal
from gnnscale.engine.learner import Learner
from gnnscale.engine.meter import Meter
from gnnscale.engine.placement import Placement, free_bytes
from gnnscale.engine.ranks import Ranks
from gnnscale.engine.replay import Replay
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.memory import MIB
from gnnscale.nn import Network
from gnnscale.records import RunFolder
from gnnscale.sampling import Sampler
from gnnscale.sampling.sampler import pick
from gnnscale.tasks import task_of


class Run:
    """Adds to `found` as it goes, so that a run that fails records what it got to."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder | None,
        ranks: Ranks,
        meter: Meter,
        found: dict[str, Any],
    ) -> None:
        self.config, self.folder, self.ranks, self.meter, self.found = (
            config,
            folder,
            ranks,
            meter,
            found,
        )
        # So that a wrong name stops the run before the graph is read.
        maker("model", config.model)
        for sampler in config.sampler.get("candidates", {"": config.sampler}).values():
            maker("sampler", sampler)
        found["environment"] = {
            "gnnscale": importlib.metadata.version("gnnscale"),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numba": numba.__version__,
            "device": torch.cuda.get_device_name()
            if ranks.device.type == "cuda"
            else platform.machine(),
            "threads": torch.get_num_threads(),
            "ranks": ranks.count,
        }

    def __call__(self) -> None:
        journal = Journal(self.folder, self.config.train.tensorboard)
        with self.meter.phase("prepare"):
            self.data, training = self._load()
        self.meter.mark_idle()
        loaded = self.meter.seconds["prepare"]
        fit = self._build(training, journal)
        self.found["seconds"]["precompute"] = self.meter.seconds["prepare"] - loaded
        if state := self.ranks.gather(journal.rewind())[0]:
            say(f"Resuming after epoch {state['progress']['epoch']}")
            fit.restore(state)
            if fit.is_stale():
                say("It has stopped early already. To train on, raise train.patience.")
        try:
            fit.run()
            scores, _ = fit.evaluate(fit.inference.data.test)
        finally:
            self._note_progress(fit)
        self.found.update(
            test=scores[fit.learner.task.metric],
            test_scores=scores,
            **fit.learner.network.findings(),
        )
        if self.ranks.count > 1:
            self.found["peak_memory_mib"]["ranks"] = self.ranks.gather(self.meter.summary())

    def _load(self) -> tuple[Dataset, Dataset | None]:
        """The dataset, and if training is inductive, the part that it sees."""
        node = self.config.dataset
        stored = load_dataset(node)
        describe(node["name"], stored)
        if not stored.classes:
            raise UserError(
                "The graph has no labels to learn. Name their column with dataset.label, or add "
                "'y' to the arrays."
            )
        data, kind = augmented(node, stored), structural_kind(node, stored)
        self.found["graph"] = sizes(data) | {"checksum": f"{data.about['content']:08x}"}
        if self.folder:
            before = self.folder.read_dataset() if self.folder.state.exists() else None
            if before and before["about"]["content"] != data.about["content"]:
                raise UserError(
                    "The dataset has changed since this run began. Put its files back as they "
                    "were, or start a new run."
                )
            record = {"about": data.about, "features": data.features.shape[1], "structural": kind}
            if kind:
                from gnnscale.data.structural import landmarks

                say(f"  features: {kind}, made from the graph")
                record["landmarks"] = landmarks(data)
            self.folder.write_dataset(record)
        return data, training_part(data) if node.get("inductive") else None

    def _build(self, training: Dataset | None, journal: Journal) -> Fit:
        config, hardware = self.config, self.config.hardware
        with self.meter.phase("prepare"):
            network = self._network()
            views = [network.view(data) for data in (self.data, training) if data]
            self.placement = Placement.choose(self.ranks.device, hardware.placement, views)
            held = [self.placement.hold(view) for view in views]
        chosen = (
            self._choose(network, held[-1]) if "candidates" in config.sampler else config.sampler
        )
        with self.meter.phase("prepare"):
            sampler = make_sampler(chosen, network, held[-1])
            replays = hardware.replay and self._can_replay(network, sampler)
            if replays:
                del sampler, held[-1]  # before the copy with a spare node is made
                held.append(self.placement.hold(views[-1], spare_node=True))
                sampler = make_sampler(chosen, network, held[-1])
            if self.meter.gpu:
                self.meter.held = torch.cuda.memory_allocated() / MIB
            learner = self._learner(network, sampler)
            evaluator = make_sampler(chosen, network, held[0]) if sampler.evaluates_itself else None
        self._describe(chosen["name"], learner, replays)
        step: Step = Replay(learner) if replays else learner.step
        patience = pick(config.train.patience, min(50, max(10, 100_000 // len(self.data.train))))
        self.found["train"] = {"weight_decay": learner.optimizer.weight_decay, "patience": patience}
        schedule = Schedule(config.seed, config.train.epochs, config.train.max_steps, patience)
        return Fit(
            learner,
            step,
            Inference(network, held[0], self.placement, evaluator),
            schedule,
            self.meter,
            journal,
        )

    def _network(self) -> Network:
        torch.manual_seed(self.config.seed)
        return make_network(self.config.model, self.data).to(self.ranks.device)

    def _learner(self, network: Network, sampler: Sampler) -> Learner:
        # A fixed prior on the weights, 5e-4 at Cora's 140 labels, counts for less as labels grow.
        decay = pick(self.config.train.weight_decay, min(5e-4, 0.07 / len(self.data.train)))
        sampler.prepare()
        optimizer = Adam(network.parameters(), self.config.train.lr, decay)
        return Learner(network, sampler, task_of(self.data), optimizer, self.placement, self.ranks)

    def _can_replay(self, network: Network, sampler: Sampler) -> bool:
        at_device = self.placement.home == self.placement.device
        if sampler.is_bounded and at_device and not network.copies_edges and self.ranks.count == 1:
            return True
        say(
            "Not replayed: that needs sampler=neighbor or full on a plain graph, a built-in "
            "layer, the graph on the GPU and one process"
        )
        return False

    def _choose(self, network: Network, data: Dataset) -> dict[str, Any]:
        """Settle sampler=auto, and save the choice as the run's config."""
        candidates = self.config.sampler["candidates"]

        def measure(setting: Setting) -> float:
            with self.meter.phase("prepare"):
                sampler = make_sampler(candidates[setting["name"]] | setting, network, data)
                sampler.prepare()
            with self.meter.phase("prepare"):
                trial = self._learner(self._network(), sampler)
                for step, items in enumerate(
                    sampler.epoch(ops.Key.of(0, device=data.train.device))[:3]
                ):
                    trial.backward(items, ops.Key.of(step, device=items.device))
            return (self.meter.last["working"] - held) * MIB

        held = torch.cuda.memory_allocated() / MIB if self.meter.gpu else 0
        chooser = Chooser(network, data, free_bytes(self.ranks.device), measure)
        setting, reason = self.ranks.gather(chooser.choose())[0]
        chosen = candidates[setting["name"]] | setting
        say(f"sampler=auto chose {setting['name']}: {reason}")
        self.found["auto"] = reason
        if self.folder:
            self.folder.write_config(asdict(replace(self.config, sampler=chosen)))
        return chosen

    def _describe(self, name: str, learner: Learner, replays: bool) -> None:
        sampler, model = learner.sampler, self.config.model["name"]
        settings, steps = sampler.settings(), -(-sampler.steps // self.ranks.count)
        if not learner.network.uses_edges:
            settings = {
                "batch_size": sampler.batch_size,
                "note": f"{model} takes only a batch size from the sampler",
            }
        listed = ", ".join(f"{key} {value}" for key, value in settings.items())
        say(f"{model} with {name}: {listed}; steps an epoch: {steps:,}", "bold")
        self.found["metric"] = learner.task.metric
        self.found["sampler"] = {"name": name, "steps_per_epoch": steps, **settings}
        placement = "device" if self.placement.home.type == "cuda" else "host"
        self.found["environment"].update(
            placement=placement, precision=self.config.hardware.precision, replay=replays
        )

    def _note_progress(self, fit: Fit) -> None:
        done, seconds = fit.progress, self.found["seconds"]
        if done.best_epoch:
            self.found.update(
                val=done.best_val, best_epoch=done.best_epoch, epochs=done.epoch, steps=done.steps
            )
            seconds["to_best"] = done.seconds_to_best
        if done.timed_steps:
            seconds["step"] = done.step_seconds / done.timed_steps
