"""Recipes for links, and for the labels of edges."""

import math
from collections.abc import Iterator

from gnnscale.config.recipes.common import (
    SECONDS,
    Network,
    Recipe,
    Settings,
    Survey,
    depth_of,
    epoch_seconds,
    fits_whole,
    is_free,
    model_keys,
    one_cycle,
)
from gnnscale.config.settings import Config

LONG_SECONDS = 120  # for a graph on which the usual time would not allow the epochs below
LEAST_EPOCHS = 8
VALIDATIONS = 15
FEWEST_WHOLE_STEPS = 200


def pick(survey: Survey, config: Config) -> Recipe:
    network, why = _network_for(survey)
    if is_free(config):
        settings = _trained(survey, network)
        how = "on the whole graph" if settings["sampler"] == "full" else "by neighbour sampling"
        return Recipe(settings, f"{why}, so {network.title}, {how}")
    keys = {key: value for key, value in network.keys.items() if key != "model.per_relation"}
    keys["model.layers"] = depth_of(config.sampler.tree()) or min(keys["model.layers"], 2)
    return Recipe(keys, f"{why}, so {network.title}, as any sampler can train it")


def _network_for(survey: Survey) -> tuple[Network, str]:
    if survey.task == "edge":
        return _for_labels(survey), "edges have labels"
    if survey.is_bipartite:
        return _recommender(survey), "edges join two kinds of node"
    if survey.is_typed:
        return _directed(survey), "edges have a direction or a type"
    if survey.features == "structure":
        return _structural(survey), "nodes have no features"
    return _linear(survey), "nodes have features"


def _head(name: str, loss: str = "binary") -> Settings:
    return {"task.head": name, "task.loss": loss}


def _recommender(survey: Survey) -> Network:
    has_features = survey.features != "structure"
    keys = model_keys("lightgcn", 0.02, layers=3, hidden=128, ids=True, projection=has_features)
    return Network(
        "LightGCN with a softmax", keys | _head("dot", "softmax") | {"task.hide": False}, 300
    )


def _linear(survey: Survey) -> Network:
    """Ma, Wang and Zhang (2024)."""
    is_wide = survey.features == "words"
    keys = model_keys(
        "lightgcn",
        0.003 if is_wide else 0.01,
        layers=1 if is_wide else 2,
        hidden=256 if is_wide else 64,
        ids=False,
        projection=True,
        input_dropout=0.6 if is_wide else 0.0,
        quantiles=survey.features == "table",
    )
    return Network(
        "linear hops and a head that reads common neighbours", keys | _head("common"), 200
    )


def _structural(survey: Survey) -> Network:
    keys = model_keys("gcn", layers=2, hidden=32, dropout=0.5, input_dropout=0.5)
    return Network(
        "a small GCN and a head that reads common neighbours", keys | _head("common"), 300
    )


def _directed(survey: Survey) -> Network:
    keys = model_keys("sage", layers=2, hidden=64, dropout=0.3, per_relation=True)
    return Network("GraphSAGE and a head that reads common neighbours", keys | _head("common"), 300)


def _for_labels(survey: Survey) -> Network:
    keys = model_keys("sage", layers=1, hidden=32, dropout=0.3, ids=True)
    return Network(
        "GraphSAGE with a learned row for each node", keys | {"train.weight_decay": 1e-4}, 200
    )


def _trained(survey: Survey, network: Network) -> Settings:
    """On the whole graph, unless that allows too few steps."""
    keys = network.keys
    most = 8192 if keys.get("task.loss") == "softmax" else 4096
    batch = min(most, math.ceil(survey.labels / 5))
    whole = keys | {"sampler": "full", "sampler.batch_size": batch}
    steps = math.ceil(survey.labels / batch)
    step_seconds = epoch_seconds(survey, whole) / steps
    if not fits_whole(survey, keys) or FEWEST_WHOLE_STEPS * step_seconds > LONG_SECONDS:
        smaller = {
            "model.layers": min(keys["model.layers"], 2),
            "model.hidden": min(keys["model.hidden"], 64),
        }
        sampled = keys | smaller | {"sampler": "neighbor", "sampler.batch_size": 1024}
        steps = math.ceil(survey.labels / 1024)
        epochs = LONG_SECONDS / epoch_seconds(survey, sampled)
        limit = {"train.max_steps": math.ceil(epochs * steps)} if epochs < 1 else {}
        return sampled | one_cycle(min(max(int(epochs), 1), LEAST_EPOCHS)) | limit
    wanted = min(network.steps, SECONDS / step_seconds) / steps
    epochs = max(wanted, min(LEAST_EPOCHS, LONG_SECONDS / step_seconds / steps))
    repeats = math.ceil(epochs / VALIDATIONS)
    limit = {"train.max_steps": math.ceil(epochs * steps)} if epochs < 1 else {}
    return whole | {"sampler.repeats": repeats} | one_cycle(math.ceil(epochs / repeats)) | limit


def samplers(survey: Survey) -> list[str]:
    return [_trained(survey, _network_for(survey)[0])["sampler"]]


def contenders(survey: Survey) -> Iterator[Settings]:
    """The default, wider, longer and deeper; and the other recipes."""
    first = _trained(survey, _network_for(survey)[0])
    yield first | {"model.hidden": min(2 * first["model.hidden"], 512)}
    yield first | {
        "model.hidden": min(4 * first["model.hidden"], 512),
        "train.epochs": 2 * first["train.epochs"],
    }
    yield first | {"model.layers": first["model.layers"] + 1}
    if not (first.get("model.ids") and survey.features == "structure"):  # or they are all it has
        yield first | {"model.ids": not first.get("model.ids"), "model.projection": True}
    if survey.task == "link" and not survey.is_bipartite:
        yield from (_trained(survey, kind(survey)) for kind in (_linear, _structural, _recommender))
