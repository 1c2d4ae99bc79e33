"""One rank's part of a training run: prepare, train, test, and keep the run's directory."""

import importlib.metadata
import json
import math
import platform
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

import numba
import torch

from gnnscale.config import recipes
from gnnscale.config.build import build
from gnnscale.core.disk import DiskRows
from gnnscale.engine.ranks import Ranks
from gnnscale.engine.replay import Replay
from gnnscale.errors import UserError
from gnnscale.jobs.baselines import baselines
from gnnscale.jobs.job import Job, Stage
from gnnscale.jobs.monitor import Monitor, Timing
from gnnscale.jobs.sizing import choose_sampler
from gnnscale.jobs.summary import describe, describe_links
from gnnscale.nn.network import edge_width_of
from gnnscale.runs import checkpoint
from gnnscale.runs.files import write_whole
from gnnscale.runs.journal import Journal
from gnnscale.runs.result import GraphSize, PeakMemory, Result
from gnnscale.runs.upgrade import upgraded_state
from gnnscale.runtime.console import bar, say, warn
from gnnscale.runtime.memory import Memory
from gnnscale.runtime.meter import Meter
from gnnscale.runtime.resident import MIB
from gnnscale.store.prepared import dense_checksum
from gnnscale.store.space import check_space
from gnnscale.tasks.objectives import Classification

NO_LABELS = (
    "The graph has no labels to learn. Name their column with dataset.label, or add 'y' to the "
    "arrays; or predict its edges, with task=link."
)
NO_GRAPH_LABELS = (
    "The graphs have no labels to learn. Name their table with dataset.examples and their column "
    "with dataset.label, or add 'y' to the arrays."
)


class Training:
    """Fills in `result` as it goes. A resumed run writes nothing until every check has passed."""

    def __init__(
        self, job: Job, ranks: Ranks, result: Result, tell: Callable[[Stage], None]
    ) -> None:
        self.job = job
        self.ranks = ranks
        self.result = result
        self.tell = tell
        self.meter = Meter(job.budget, job.on_gpu, lambda: tell(Stage.OVERFLOWED))
        self.timing = Timing()
        self.journal = Journal(job.folder if job.rank == 0 else None, job.config.train.tensorboard)
        self.state = ranks.gather(self.journal.saved_state())[0]
        settled = self.state.get("settled") if self.state else None
        resumed = ranks.gather(self.journal.saved_schema() if self.state else None)[0]
        self.parts = build(job.config, ranks, Memory(job.host_budget), None, settled, resumed)

    def run(self) -> None:
        try:
            self._note_environment()
            if not self.state:
                self._begin()
            self._load()
            self._prepare()
            if self.state:
                self._restore(self.state)
                self._begin()
            self._train()
            self._test()
            self._compare()
        finally:
            self._note_costs()

    def _begin(self) -> None:
        self.tell(Stage.BEGUN)
        self.journal.begin(self.parts.saved_config.tree(), self.state)

    def _load(self) -> None:
        parts = self.parts
        with self.meter.phase("prepare"):
            describe(parts.config.dataset.name, parts.stored, parts.plan.task.kind.subject)
            if parts.plan.task.kind.needs_labels and not parts.stored.schema.classes:
                raise UserError(NO_GRAPH_LABELS if parts.stored.schema.sets else NO_LABELS)
            data = parts.data
            if data.links:
                describe_links(data)
            if data.schema.structural:
                origin = "the ids" if data.schema.structural == "random" else "the graph"
                say(f"  features: {data.schema.structural}, made from {origin}")
            self.journal.note_schema(
                data.schema, bool(self.state), lambda: dense_checksum(parts.stored)
            )
            if not self.state and parts.stored.schema.classes and parts.task.needs_labels:
                self.journal.note_examples(parts.stored)
            parts.training_data  # noqa: B018 (it is part of reading the graph)
        self.meter.mark_idle()
        self.result.graph = GraphSize(
            data.graph.nodes,
            data.graph.edges,
            data.schema.features,
            len(data.schema.classes),
            len(data.train),
            len(data.val),
            len(data.test),
            f"{data.schema.checksum:08x}",
        )

    def _prepare(self) -> None:
        parts = self.parts
        reading_seconds = self.meter.seconds["prepare"]
        if self.job.is_trial and self.job.rank == 0:  # now, in case it does not live to tell
            write_whole(self.job.folder.traits, json.dumps(asdict(parts.survey)).encode())
        if parts.config.awaits_recipe:
            self._pick_recipe()
        if parts.plan.candidates:
            self._choose_sampler()
        if not self.state:
            self.journal.note_config(parts.saved_config.tree())
        with self.meter.phase("prepare"):
            check_space(parts.scratch_bytes, "An exact evaluation", "lower model.hidden")
            parts.sampler  # noqa: B018 (what it keeps on a GPU is not a step's)
            self.meter.mark_idle_on_gpu()
            self.loop = parts.loop
        self.result.seconds.precompute = round(self.meter.seconds["prepare"] - reading_seconds, 6)
        self._describe()

    def _pick_recipe(self) -> None:
        parts = self.parts
        with self.meter.phase("prepare"):
            survey = self.ranks.gather(parts.survey)[0]
        recipe = recipes.pick(survey, parts.config)
        parts.change(recipe.settings)
        parts.task  # noqa: B018 (what it settles is saved with the config)
        say(f"No model was named, so a recipe was picked: {recipe.reason}")
        self.result.recipe = {"reason": recipe.reason, "traits": asdict(survey)}

    def _choose_sampler(self) -> None:
        with self.meter.phase("prepare"):
            self.parts.unlabelled  # noqa: B018
            self.meter.mark_idle_on_gpu()
        choice, self.result.auto = choose_sampler(self.parts, self.meter)
        say(f"sampler=auto chose {choice.name}: {self.result.auto}")
        self.parts.choose_sampler(choice)

    def _describe(self) -> None:
        parts = self.parts
        model = parts.config.model.name
        sampler = parts.config.sampler.name
        settings = parts.sampler.settings()
        if not parts.network.uses_edges:
            note = f"{model} takes only a batch size from the sampler"
            settings = {"batch_size": parts.sampler.batch_size, "note": note}
        listed = ", ".join(f"{key} {value}" for key, value in settings.items())
        say(f"{model} with {sampler}: {listed}; steps an epoch: {parts.steps_per_epoch:,}", "bold")
        if edge_width_of(parts.data.schema) and not parts.network.reads_edge_features:
            warn(f"{model} does not read the edges' features here; see model.edge_features", None)
        labels = parts.data.val.labels
        if (
            isinstance(parts.task.objective, Classification)
            and labels is not None
            and labels.min() == labels.max()
        ):
            warn("The validation labels are all one class, so val says little.")
        result = self.result
        result.metric = parts.task.objective.metric
        result.task = {"name": parts.config.task.name, "decides": parts.task.objective.decides}
        result.model = {"name": model, **parts.settled["model"]}
        result.sampler = {"name": sampler, "steps_per_epoch": parts.steps_per_epoch, **settings}
        result.train = {"weight_decay": parts.train.weight_decay, "patience": parts.train.patience}
        result.train["validation"] = "exact" if parts.validation.is_exact else "sampled"
        if not parts.validation.is_exact:
            say(
                f"Each epoch's val is an estimate, from {len(parts.validation.examples):,} "
                "examples. The final val and test are exact."
            )
        features = parts.held[-1].features
        placement = "device" if parts.placement.home.type == "cuda" else "host"
        if isinstance(features, DiskRows):
            placement = "disk"
            say(
                f"The features' {features.nbytes / 2**30:,.1f} GiB stay on the disk. They are read "
                f"in order, for as many steps at a time as {features.room / 2**30:,.1f} GiB hold."
            )
        result.environment |= {
            "placement": placement,
            "precision": parts.placement.precision,
            "replay": isinstance(parts.step, Replay),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        network = self.parts.network
        with checkpoint.fitting(self.job.folder.state, self.job.folder.config):
            state = upgraded_state(state, network.state_dict(), dict(network.named_parameters()))
            self.loop.restore(state)
            self.timing = Timing(**state["timing"])
            self.meter.include(state["seconds"], state["peaks"])
        self.state = state
        self.result.auto = state.get("auto")
        self.result.recipe = state.get("recipe")
        self.result.seconds.total = sum(state["seconds"].values())
        if self.loop.should_stop and self.job.folder.search.exists():  # a winner, to be tested
            return
        say(f"Resuming after epoch {self.loop.progress.epoch}")
        if self.loop.is_out_of_patience:
            say("It has stopped early already. To train on, raise train.patience.")

    def _train(self) -> None:
        loop = self.loop
        metric = self.parts.task.objective.metric
        self.state = None  # the loop has what it needs of it
        try:
            with bar("Training", self.parts.most_steps) as shown:
                monitor = Monitor(loop, self.meter, self.timing, shown)
                with closing(loop.epochs(monitor)) as epochs:
                    for epoch in epochs:
                        shown.update(epoch.steps, self.journal.note(monitor.line(epoch), metric))
                        if loop.should_stop or self.journal.is_due():
                            self._save()
        except KeyboardInterrupt:
            if loop.can_resume_here:
                self._save()
            raise
        finally:
            self._note_progress()

    def _save(self) -> None:
        self.journal.save(
            self.loop.state()
            | {
                "settled": self.parts.settled,
                "auto": self.result.auto,
                "recipe": self.result.recipe,
                "timing": asdict(self.timing),
                "seconds": dict(self.meter.seconds),
                "peaks": self.meter.peaks,
            }
        )

    def _test(self) -> None:
        parts = self.parts
        result = self.result
        objective = parts.task.objective
        with self.meter.phase("evaluate"):
            if self.job.is_trial:
                result.val = self.loop.exact_val(parts.answers)
                return
            result.val, test, decision = self.loop.test(parts.answers)
            result.test_scores = objective.scores(test, decision)
        self.journal.note_decision(decision and decision.to_json())
        self.journal.note_diagnostics(objective.diagnostics(test, decision))
        result.test = result.test_scores[objective.metric]
        result.test_by_class = objective.by_class(test, decision)
        result.task |= objective.settings(decision) | parts.task.settings()
        if (ranked := result.task.get("ranked_test_edges", math.inf)) < len(parts.data.test):
            say(f"Only a sample of {ranked:,} test edges is ranked among all the candidates.")
        result.findings = parts.network.findings()
        if self.ranks.count > 1:
            self.result.peak_memory_mib.ranks = self.ranks.gather(self.meter.summary())

    def _compare(self) -> None:
        """Outside the metered phases, since it is no part of the method."""
        if self.parts.task.has_baselines and not self.job.is_trial and self.job.rank == 0:
            self.result.baselines = baselines(self.parts)

    def _note_environment(self) -> None:
        self.result.environment = {
            "gnnscale": importlib.metadata.version("gnnscale"),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numba": numba.__version__,
            "device": torch.cuda.get_device_name() if self.job.on_gpu else platform.machine(),
            "threads": torch.get_num_threads(),
            "ranks": self.ranks.count,
            "memory_measured_by": self.meter.method,
            "budget_mib": self.job.budget and round(self.job.budget / MIB),
        }

    def _note_progress(self) -> None:
        progress = self.loop.progress
        result = self.result
        if progress.best_epoch:
            result.val = progress.best_val if self.loop.validation.is_exact else None
            result.best_epoch = progress.best_epoch
            result.epochs = progress.epoch
            result.steps = progress.steps
            result.seconds.to_best = round(self.timing.seconds_to_best, 6)
        if self.timing.timed_steps:
            result.seconds.step = round(self.timing.step_seconds / self.timing.timed_steps, 6)

    def _note_costs(self) -> None:
        result = self.result
        by_phase = {phase: round(spent, 6) for phase, spent in self.meter.seconds.items()}
        result.seconds = replace(result.seconds, **by_phase)
        result.peak_memory_mib = PeakMemory(
            **self.meter.summary(), ranks=result.peak_memory_mib.ranks
        )
