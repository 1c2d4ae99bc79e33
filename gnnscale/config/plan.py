"""A config's classes, found and checked against each other before any graph is read."""

from dataclasses import dataclass, fields, replace
from typing import Any

from gnnscale.config.components import Component, find, find_subclass, is_subclass
from gnnscale.config.settings import Choice, Config
from gnnscale.core.options import Options
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.nn import Network
from gnnscale.sampling import Neighbor, Sampler
from gnnscale.store.source import STRUCTURAL, Source
from gnnscale.tasks import IN_TIME, Task
from gnnscale.transforms.augmentation import Augmentation


@dataclass(frozen=True)
class Plan:
    config: Config  # with its paths made absolute
    source: Component
    augmentation: Augmentation
    task: Component
    model: Component
    traits: ModelTraits
    trains: bool

    @classmethod
    def of(cls, config: Config, trains: bool = True) -> "Plan":
        dataset, source, augmentation = _dataset(config.dataset)
        kind: Any = _class_of("task", config.task, Task)
        task = Component.checked("task", kind, config.task.options, 1)
        task = replace(task, options=kind.locate(task.options))
        model = _model(config.model)
        traits = model.kind.traits(model.with_defaults)
        if traits.needs_edge_ids and augmentation.renumbers_edges:
            raise UserError(
                f"{config.model.name} reads edges by their ids, which dataset.inductive and "
                "virtual edges change. Use the graph as it is."
            )
        if augmentation.inductive and (traits.reads_labels or traits.reads_ids):
            raise UserError(
                "model.ids and model.labels belong to the nodes of one graph, and "
                "dataset.inductive trains on another. Remove one of them."
            )
        if kind.subject != "nodes":
            _check_beyond_nodes(config, traits, augmentation)
            augmentation = replace(augmentation, subject=kind.subject)
            if "subject" in source.parameters:
                source = replace(source, options={**source.options, "subject": kind.subject})
            if "relation" in source.parameters and (relation := task.options.get("relation")):
                source = replace(source, options={**source.options, "relation": relation})
        located = replace(config, dataset=dataset, task=replace(config.task, options=task.options))
        plan = cls(located, source, augmentation, task, model, traits, trains)
        for choice in plan.candidates.values() or [config.sampler]:
            plan.sampler(choice)
        return plan

    def in_time(self) -> "Plan":
        """For a timed graph. Whatever would show an example its future is refused."""
        config = self.config
        traits = self.traits
        augmentation = self.augmentation
        is_neighbor = bool(self.candidates) or self.sampler(config.sampler).kind is Neighbor
        unfit = {
            f"sampler={config.sampler.name}": not is_neighbor,
            "sgc, sign, model.degree or model.walks": traits.precomputes,
            "han, model.labels, model.correction or model.smoothing": traits.is_for_nodes,
            "Features or virtual edges that are made from the graph": augmentation.reads_edges,
            "dataset.virtual_node": augmentation.virtual_node,
            "dataset.inductive": augmentation.inductive,
        }
        if what := next(filter(unfit.get, unfit), None):
            raise UserError(
                f"{what} cannot keep each example to what came before its time. Remove that (the "
                "sampler is neighbor), or go without times: dataset.time=false."
            )
        kind = IN_TIME.get(self.task.kind)
        if kind is None:
            raise UserError(f"task={config.task.name} takes no times. Say dataset.time=false.")
        return replace(self, task=Component.checked("task", kind, self.task.options, 1))

    @property
    def forgets_edges(self) -> bool:
        """Whether taking edges out of a batch leaves no trace of them in what the model reads."""
        choices = self.candidates.values() or [self.config.sampler]
        by_sampler = all(self.sampler(choice).kind.forgets_edges for choice in choices)
        is_precomputed = self.traits.precomputes or self.augmentation.reads_edges
        return (by_sampler or not self.traits.uses_edges) and not is_precomputed

    @property
    def candidates(self) -> dict[str, Choice]:
        """What `sampler=auto` chooses among; nothing for any other sampler."""
        sampler = self.config.sampler
        listed = sampler.options.get("candidates", {}) if sampler.target is None else {}
        return {name: Choice.parse("sampler", node) for name, node in listed.items()}

    def sampler(self, choice: Choice) -> Component:
        kind = _class_of("sampler", choice, Sampler)
        sampler = Component.checked("sampler", kind, choice.options, supplied=2)
        # A recipe will fit the sampler, and a model without edges is drawn no batches.
        if self.trains and self.traits.uses_edges and not self.config.awaits_recipe:
            sampler.kind.check(sampler.with_defaults, self.traits)
        return sampler


def _check_beyond_nodes(config: Config, traits: ModelTraits, augmentation: Augmentation) -> None:
    unfit = {
        "model=han, model.labels, model.correction and model.smoothing are": traits.is_for_nodes,
        "dataset.inductive is": augmentation.inductive,
        "dataset.features=node2vec is": augmentation.features == "node2vec"
        and config.task.name != "graph",
    }
    if what := next(filter(unfit.get, unfit), None):
        raise UserError(f"{what} for task=node, and not task={config.task.name}. Remove that.")


def _class_of(group: str, choice: Choice, base: type) -> type:
    return find_subclass(f"{group}._target_", choice.target, base)


def _model(choice: Choice) -> Component:
    kind = _class_of("model", choice, Network)
    assert issubclass(kind, Network)

    def layer(options: Options) -> tuple[type | None, int]:
        return kind.layer_of(options), 3

    return Component.checked("model", kind, choice.options, supplied=4, delegate=layer)


def _dataset(choice: Choice) -> tuple[Choice, Component, Augmentation]:
    """The choice with its paths located, and the two classes that share its keys."""
    shared = {field.name for field in fields(Augmentation)}
    options = {key: value for key, value in choice.options.items() if key not in shared}
    augmenting = {key: value for key, value in choice.options.items() if key in shared}
    augmentation = Component.checked("dataset", Augmentation, augmenting)()

    target = find("dataset._target_", choice.target)
    if not is_subclass(target, Source):
        from gnnscale.datasets.pyg import PyG  # PyG is slow to load

        options = dict(PyG.options_for(str(choice.target), target, choice.name, options))
        target = PyG
    if "features" in {field.name for field in fields(target)}:
        options["features"] = augmentation.features
    elif augmentation.features not in ("auto", *STRUCTURAL):
        raise UserError(
            f"dataset.features={augmentation.features} is for tables. This dataset takes auto, "
            f"{', '.join(STRUCTURAL)}."
        )
    source = Component.checked("dataset", target, options)
    source = replace(source, options=target.locate(source.options))
    located = {key: source.options.get(key, value) for key, value in choice.options.items()}
    return replace(choice, options=located), source, augmentation
