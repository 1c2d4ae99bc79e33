"""From a config to the objects that it names. Training, `predict` and tests all come this way."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import torch

from gnnscale.config.components import Component
from gnnscale.config.groups import Settings, with_settings
from gnnscale.config.plan import Plan
from gnnscale.config.recipes import Survey
from gnnscale.config.settings import Choice, Config, Train, parse
from gnnscale.config.survey import survey
from gnnscale.core.dataset import Dataset
from gnnscale.core.disk import DiskRows
from gnnscale.core.schema import Schema
from gnnscale.engine.answers import Answers
from gnnscale.engine.infer import Inference
from gnnscale.engine.loop import Limits, Loop, Step
from gnnscale.engine.optimizer import Adam, Group, Schedule
from gnnscale.engine.placement import Placement
from gnnscale.engine.ranks import Ranks
from gnnscale.engine.replay import Replay, can_replay, should_replay
from gnnscale.engine.schedules import SCHEDULES
from gnnscale.engine.step import Learner
from gnnscale.engine.validation import Validation, sample_size
from gnnscale.nn import Network
from gnnscale.nn.network import edge_width_of
from gnnscale.runtime.console import say
from gnnscale.runtime.memory import Memory
from gnnscale.sampling import Neighbor, Sampler, Temporal, Unlabelled
from gnnscale.store import prepared
from gnnscale.store.cache import is_derived
from gnnscale.store.source import Source
from gnnscale.store.space import free_space
from gnnscale.tasks import Task
from gnnscale.transforms.features import Reordered, dense_features, readable_features

Settled = dict[str, dict[str, Any]]  # for each group, what its `auto` keys came to


def build(
    config: Config,
    ranks: Ranks | None = None,
    memory: Memory | None = None,
    trained_on: Schema | None = None,
    settled: Settled | None = None,
    resumed: Schema | None = None,
) -> "Parts":
    """`trained_on` is a run's schema, for prediction; `settled` and `resumed`, for a resume."""
    plan = Plan.of(config, trains=trained_on is None)
    return Parts(plan, ranks or Ranks(), memory or Memory(), trained_on, settled or {}, resumed)


class Parts:
    """Each part is made when it is first asked for, so a command pays only for those it uses."""

    def __init__(
        self,
        plan: Plan,
        ranks: Ranks,
        memory: Memory,
        trained_on: Schema | None,
        settled: Settled,
        resumed: Schema | None,
    ) -> None:
        self.plan = plan
        self.config = plan.config
        self.ranks = ranks
        self.memory = memory
        self.trained_on = trained_on
        self.settled = settled
        self.resumed = resumed

    @cached_property
    def source(self) -> Source:
        # Of a resumed run, only a spec changes the reading.
        resumed = self.resumed if self.resumed and self.resumed.spec else None
        return self.plan.source(trained_on=self.trained_on, resumed=resumed)

    @cached_property
    def stored(self) -> Dataset:
        """The prepared graph, as it was read."""
        return prepared.load(self.source)

    @cached_property
    def task(self) -> Task:
        plan = self.plan.in_time() if self.stored.schema.timeline else self.plan
        usual = {
            key: value
            for key, value in plan.model.kind.task_options.items()
            if plan.task.options.get(key) == "auto"
        }
        self.settled["task"] = usual | self.settled.get("task", {})
        task = self._settle(plan.task, self.stored)(self.trained_on or self.stored.schema)
        task.predicts = self.trained_on is not None
        task.learns_apart = not plan.forgets_edges
        return task

    @property
    def saved_config(self) -> Config:
        """With what the task settled, since `predict` has no labels to go by."""
        task = self.config.task
        options = {**task.options, **self.settled.get("task", {})}
        return replace(self.config, task=replace(task, options=options))

    @cached_property
    def examples(self) -> Dataset:
        """With the task's examples, and without the edges that those hold out."""
        return self.task.dataset(self.stored)

    @cached_property
    def data(self) -> Dataset:
        """With what is made from that graph."""
        return self.plan.augmentation(self.examples, self.memory, self.trained_on or self.resumed)

    @cached_property
    def training_data(self) -> Dataset:
        return self.data if self.trained_on else self.plan.augmentation.training_part(self.data)

    @cached_property
    def survey(self) -> Survey:
        return survey(
            self.data, self.memory, self.training_data is not self.data, self.config.task.name
        )

    def change(self, settings: Settings) -> None:
        """Follow a recipe, before the network is made."""
        self.plan = Plan.of(parse(with_settings(self.config.tree(), settings)))
        self.config = self.plan.config
        self.settled.pop("task", None)
        vars(self).pop("task", None)

    @cached_property
    def network(self) -> Network:
        return self.new_network()

    def new_network(self) -> Network:
        data = self.data
        schema = self.trained_on or data.schema
        if self.trained_on:
            data = _without_labels(data, schema)
        model = self._settle(self.plan.model, data)
        self.task.attach(data, lambda rows, width: self.placement.table(rows, width))
        if not self.trained_on:
            torch.manual_seed(self.config.seed)
        of_edges = (
            {"edge_width": edge_width_of(schema)} if model.options.get("edge_features") else {}
        )
        network = model(
            data.features.shape[1],
            len(schema.classes),
            data.graph.types,
            self.task.head,
            **of_edges,
        )
        network.fit(data)
        self.task.objective.has_flat_outputs = network.smooths
        return network.to(self.ranks.device)

    @cached_property
    def _views(self) -> list[Dataset]:
        """The data as the network reads it, and then the training part if that differs."""
        network = self.network
        inputs = map(network.inputs.view, dict.fromkeys((self.data, self.training_data)))
        return [self._readable(network.view(data, self.memory)) for data in inputs]

    def _readable(self, data: Dataset) -> Dataset:
        """With the features in the form that the network reads fastest on its device."""
        network = self.network
        device = self.ranks.device
        if device.type != "cpu" or not network.reads_sparse_features:
            return replace(data, features=dense_features(data.features, data.folder))
        dtype = network.encoder.table_type(self.config.hardware.precision, device)
        return replace(data, features=readable_features(data.features, data.folder, dtype))

    @cached_property
    def placement(self) -> Placement:
        hardware = self.config.hardware
        placement = Placement(self.ranks.device, memory=self.memory, precision=hardware.precision)
        return placement.housing(self._views, hardware.placement, hardware.processes)

    @cached_property
    def held(self) -> list[Dataset]:
        """The views, at their home."""
        return [self.placement.hold(view) for view in self._views]

    @cached_property
    def unlabelled(self) -> Unlabelled:
        return Unlabelled.of(self.held[-1], self.memory)

    def choose_sampler(self, choice: Choice) -> None:
        """Settle `sampler=auto`."""
        self.config = replace(self.config, sampler=choice)

    @cached_property
    def sampler(self) -> Sampler:
        return self.new_sampler(self.config.sampler)

    def new_sampler(self, choice: Choice) -> Sampler:
        sampler = self._sampler_on(self.unlabelled, choice)
        sampler.prepare()
        return sampler

    def _sampler_on(self, data: Unlabelled, choice: Choice) -> Sampler:
        depth = self.network.encoder.depth
        sampler = self._settle(self.plan.sampler(choice), data)(data, depth)
        if not self.network.uses_edges:  # such a network takes only a batch size from it
            sampler = Neighbor(data, depth, sampler.examples_per_step, fanouts=-1)
        return Temporal(sampler) if data.graph.clock else sampler

    @cached_property
    def inference(self) -> Inference:
        data = self.held[0]
        kind = self.plan.sampler(self.config.sampler).kind
        scopes = None
        if data.graph.clock or (kind.has_scopes and self.network.uses_edges):
            scopes = self._sampler_on(Unlabelled.of(data, self.memory), self.config.sampler).scopes
        return Inference(self.network, data, self.placement, scopes)

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.inference, self.data.graph, len(self.task.objective.classes))

    @cached_property
    def train(self) -> Train:
        train = Component.checked("train", Train, asdict(self.config.train))
        return self._settle(train, self.data)()

    @cached_property
    def steps_per_epoch(self) -> int:
        return self.sampler.steps_on(self.ranks.count)

    @cached_property
    def most_steps(self) -> int:
        steps = self.train.epochs * self.steps_per_epoch
        return min(steps, self.train.max_steps or steps)

    @cached_property
    def learner(self) -> Learner:
        learner = self.new_learner(self.network, self.sampler)
        return replace(learner, data=self._in_order_of_batches(learner.data))

    def _in_order_of_batches(self, data: Dataset) -> Dataset:
        """Features on disk are copied so, if the disk has room for that and for an evaluation."""
        features = data.features
        if not isinstance(features, DiskRows) or (order := self.sampler.node_order()) is None:
            return data
        copy = Reordered.of(features, order)
        needed = features.nbytes + self.scratch_bytes
        # Ranks must agree, though one's copy takes the room that another looks for.
        if self.ranks.gather(is_derived(data.folder, copy) or needed < free_space())[0]:
            return replace(data, features=copy(features, order, data.folder))
        say(f"With {needed / 2**30:,.0f} GiB free in the cache, each step would read less")
        return data

    @cached_property
    def scratch_bytes(self) -> int:
        """The disk that the last evaluation takes on this machine."""
        data = self.inference.data
        nodes = torch.cat([data.val.nodes.flatten(), data.test.nodes.flatten()])
        return self.inference.scratch_bytes(nodes) * self.config.hardware.processes

    def new_learner(self, network: Network, sampler: Sampler) -> Learner:
        train = self.train
        group = Group(dict(network.named_parameters()), train.lr, train.weight_decay)
        optimizer = Adam([group], self._schedule(), train.clip)
        data = self.held[-1]
        return Learner(network, data, sampler, self.task, optimizer, self.placement, self.ranks)

    def _schedule(self) -> Schedule | None:
        if self.train.schedule is None:
            return None
        factor = SCHEDULES[self.train.schedule]
        return lambda steps: factor(steps / self.most_steps)

    @cached_property
    def step(self) -> Step:
        learner = self.learner
        wish = self.config.hardware.replay
        if wish and (should_replay(learner) if wish == "auto" else can_replay(learner)):
            return Replay(learner)
        if wish is True:
            say(
                "Not replayed: that needs sampler=neighbor or full on a plain graph, a built-in "
                "layer, the graph on the GPU and one process"
            )
        return learner.step

    @cached_property
    def validation(self) -> Validation:
        inference = self.inference
        if self.train.validation != "exact" and (own := self.task.for_epochs(inference.data.val)):
            return Validation(inference, *own)
        settled = self.settled.setdefault("validation", {})
        if "examples" not in settled:
            settled["examples"] = sample_size(self.inference, self.learner, self.train.validation)
        return Validation.of(self.inference, settled["examples"])

    @cached_property
    def loop(self) -> Loop:
        limits = Limits(self.train.epochs, self.train.max_steps, self.train.patience)
        validation = self.validation  # first, since it draws a batch that a replay would pad
        return Loop(self.learner, self.step, self.inference, validation, self.config.seed, limits)

    def _settle(self, component: Component, data: Any) -> Component:
        """Every `auto` is settled here, once, and noted for the run to save."""
        known = self.settled.setdefault(component.group, {})
        settled = component.settled(data, known)
        known |= {key: new for key, new in settled.options.items() if new != component.options[key]}
        return settled


def _without_labels(data: Dataset, trained: Schema) -> Dataset:
    """A graph to predict on, with the classes of the run."""
    schema = replace(
        data.schema,
        classes=trained.classes,
        label_kind=trained.label_kind,
        label_scale=trained.label_scale,
        edge_features=trained.edge_features,
    )
    return replace(data, train=data.train[:0], schema=schema)
