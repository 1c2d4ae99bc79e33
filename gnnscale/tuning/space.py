"""The keys that a search varies, and the settings that it starts from."""

from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as OneOf
from optuna.distributions import FloatDistribution as Real
from optuna.distributions import IntDistribution as Whole

from gnnscale.config import recipes
from gnnscale.config.groups import Tree, choice_tree, key_of
from gnnscale.config.recipes import Survey
from gnnscale.config.recipes.graphs import has_cheap_walks
from gnnscale.config.recipes.nodes import REPEATS
from gnnscale.runs.result import Result
from gnnscale.tuning.request import Request

Settings = dict[str, Any]

FLAG = OneOf([False, True])
CONVOLUTIONS = ["sage", "gcn", "gat"]
EDGELESS = {"mlp", "sgc", "sign"}
USUAL = {"sampler.fanouts": 10, "task.temperature": 0.1, "task.own_share": 0.5}
EVERY_MODEL: dict[str, BaseDistribution] = {
    "model.layers": Whole(1, 16, log=True),
    "model.hidden": Whole(32, 512, step=32),
    "model.dropout": Real(0, 0.8, step=0.05),
    "model.input_dropout": Real(0, 0.8, step=0.05),
    "train.lr": Real(5e-4, 0.05, log=True),
    "train.weight_decay": Real(1e-7, 0.01, log=True),
    "train.epochs": Whole(2, 600, log=True),
    "train.schedule": OneOf([None, "one_cycle"]),
}
CONVOLUTION: dict[str, BaseDistribution] = {
    "model.norm": OneOf([None, "layer", "batch"]),
    **{
        f"model.{key}": FLAG for key in ("residual", "learned_residual", "projection", "classifier")
    },
}


@dataclass(frozen=True)
class Space:
    request: Request
    survey: Survey
    distributions: dict[str, BaseDistribution]

    @classmethod
    def of(cls, request: Request, start: Tree, survey: Survey) -> "Space":
        """`start` is the first trial's config."""
        listed = request.ranges.get("model")
        models = set(listed.choices) if isinstance(listed, OneOf) else {start["model"]["name"]}
        searched = dict(EVERY_MODEL)
        by_task = {"node": _for_nodes, "graph": _for_graphs}.get(survey.task, _for_pairs)
        searched |= (_for_times if survey.is_timed else by_task)(models, survey)
        if (
            survey.edge_width
            and not survey.is_timed
            and survey.task != "link"
            and not models & {*EDGELESS, "hgt", "han", "lightgcn"}
        ):
            searched["model.edge_features"] = FLAG
        is_named = start["sampler"] != choice_tree("sampler", "neighbor")
        is_named |= models <= EDGELESS  # those take only a batch size
        if not is_named and not any(key.startswith("sampler") for key in request.keys):
            searched["sampler"] = OneOf(recipes.samplers(survey))
            searched["sampler.fanouts"] = Whole(3, 40, log=True)
            if survey.task == "graph" or survey.is_timed:
                searched["sampler.batch_size"] = Whole(16, 512, log=True)
            elif survey.task != "node":
                searched["sampler.batch_size"] = Whole(16, 2**14, log=True)
                searched["sampler.repeats"] = Whole(1, 20, log=True)
        if "model.layers" not in request.keys and isinstance(start["sampler"].get("fanouts"), list):
            depth = recipes.depth_of(start["sampler"])
            searched["model.layers"] = OneOf([depth]) if depth else searched["model.layers"]
        free = {key: each for key, each in searched.items() if key not in request.keys}
        return cls(request, survey, free | request.ranges)

    def settings_of(self, tree: Tree, result: Result) -> Settings:
        """Where in this space a run was."""
        settled = {"model": result.model, "train": result.train}
        found = {}
        for key in self.distributions:
            group, _, name = key_of(key).partition(".")
            value = (
                tree[group].get(name or "name") if isinstance(tree[group], dict) else tree[group]
            )
            found[key] = settled.get(group, {}).get(name, value) if value == "auto" else value
        return self.nearest(found)

    def nearest(self, settings: Settings) -> Settings:
        """A key that they lack is off, or as small as it may be."""
        settings = USUAL | {key: value for key, value in settings.items() if value is not None}
        return {key: _nearest(each, settings.get(key)) for key, each in self.distributions.items()}

    def overrides(self, settings: Settings) -> Settings:
        """Less the keys that mean nothing beside the others."""
        settings = dict(settings)
        if settings.get("model") in EDGELESS:
            parts = {*CONVOLUTION, *_inputs(self.survey), "model.ids"}
            for key in [key for key in settings if key in parts or key.startswith("sampler")]:
                if key not in self.request.keys:
                    del settings[key]
        if settings.get("sampler", "neighbor") != "neighbor":
            settings.pop("sampler.fanouts", None)
        if settings.get("sampler") != "full":
            settings.pop("sampler.repeats", None)
        elif "sampler" not in self.request.keys and self.survey.task != "graph":
            settings.setdefault("sampler.repeats", REPEATS)
        if settings.get("model") == "lightgcn" and settings.get("model.projection") is False:
            settings["model.ids"] = True
        if settings.get("model") in {*EDGELESS, "hgt", "lightgcn"}:
            settings.pop("model.edge_features", None)
        if "task.pooling" in settings and "task.pooling" not in self.request.keys:
            settings["task.pooling"] = settings["task.pooling"].split("+")
        if self.survey.is_bipartite and self.survey.task == "link" and not self.survey.is_timed:
            fixed = {"task.head": "dot", "task.loss": "softmax"}
            settings |= {key: value for key, value in fixed.items() if key not in self.request.keys}
        if "train.patience" not in self.request.keys and settings.get("train.schedule"):
            settings["train.patience"] = None  # the best epochs come as the rate falls
        return settings


def _for_nodes(models: set[Any], survey: Survey) -> dict[str, BaseDistribution]:
    searched: dict[str, BaseDistribution] = {}
    if "auto" in models:
        searched["model"] = OneOf([*CONVOLUTIONS, *(["hgt"] if survey.is_typed else [])])
    if models & {"auto", *CONVOLUTIONS}:
        searched |= CONVOLUTION | _inputs(survey)
    if survey.label_kind == "classes":
        searched |= dict.fromkeys(("model.correction", "model.smoothing"), Real(0, 0.9, step=0.1))
    return searched


def _for_graphs(models: set[Any], survey: Survey) -> dict[str, BaseDistribution]:
    searched: dict[str, BaseDistribution] = {"model.layers": Whole(1, 10)}
    if "auto" in models:
        searched["model"] = OneOf(["gin", *CONVOLUTIONS])
    if not models <= EDGELESS:
        searched |= CONVOLUTION
        if survey.is_collection:
            searched["model.walks"] = OneOf([0, 16] if has_cheap_walks(survey) else [0])
    searched["task.pooling"] = OneOf(["mean", "sum", "mean+max", "sum+mean", "sum+mean+max"])
    searched["task.head_width"] = OneOf([128, 0])
    return searched


def _for_pairs(models: set[Any], survey: Survey) -> dict[str, BaseDistribution]:
    searched: dict[str, BaseDistribution] = {"model.layers": Whole(1, 6)}
    if "auto" in models:
        searched["model"] = OneOf(["lightgcn", "sage", "gcn"])
    if not models <= EDGELESS:
        searched |= {"model.ids": FLAG, "model.projection": FLAG}
    if survey.features == "table" and not survey.is_typed:
        searched["model.quantiles"] = FLAG
    if survey.task == "link":
        searched["task.temperature"] = Real(0.05, 0.3, step=0.01)
        searched["task.own_share"] = Real(0, 1, step=0.25)
        searched["task.hide"] = OneOf([True, False])
        if not survey.is_bipartite:  # there, only a dot product ranks every item in good time
            searched["task.head"] = OneOf(["common", "dot", "mlp"])
            searched["task.loss"] = OneOf(["binary", "softmax"])
    return searched


def _for_times(models: set[Any], survey: Survey) -> dict[str, BaseDistribution]:
    """Each further hop multiplies every example's tree."""
    searched: dict[str, BaseDistribution] = {"model.layers": Whole(1, 3)}
    if not models <= EDGELESS:
        searched |= {"model.ids": FLAG, "model.norm": OneOf([None, "layer"])}
    return searched


def _inputs(survey: Survey) -> dict[str, BaseDistribution]:
    keys = [] if survey.is_inductive else ["labels"]
    if not survey.is_inductive and (survey.features == "structure" or survey.is_typed):
        keys.append("ids")
    if survey.features == "table":
        keys += ["quantiles", "degree"]
    return {f"model.{key}": FLAG for key in keys}


def _nearest(distribution: BaseDistribution, value: Any) -> Any:
    if isinstance(distribution, OneOf):
        is_joined = isinstance(value, list) and value not in distribution.choices
        value = "+".join(map(str, value)) if is_joined else value
        return value if value in distribution.choices else distribution.choices[0]
    assert isinstance(distribution, Real | Whole)
    low = distribution.low
    value = min(max(value if isinstance(value, int | float) else low, low), distribution.high)
    if distribution.step:
        value = low + round((value - low) / distribution.step) * distribution.step
    if isinstance(distribution, Whole):
        return int(value)
    return min(max(float(f"{value:.3g}"), low), distribution.high)
