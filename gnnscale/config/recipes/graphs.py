"""Recipes for graphs and subgraphs, after Luo, Shi and Wu (2025)."""

import math
from collections.abc import Iterator

from gnnscale.config.recipes.common import (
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

SECONDS = 240  # on two cores
STEPS = 2500
FEWEST_EPOCHS = 20
MOST_EPOCHS = 60
SMALL_GRAPH = 128  # nodes on average, up to which walks' chances of return are cheap
MOST_WALKED = 2**23  # nodes in all


def pick(survey: Survey, config: Config) -> Recipe:
    network, why = _network_for(survey)
    if is_free(config):
        return Recipe(_trained(survey, network), f"{why}, so {network.title}")
    keys = dict(network.keys)
    keys["model.layers"] = depth_of(config.sampler.tree()) or keys["model.layers"]
    return Recipe(keys, f"{why}, so {network.title}, as any sampler can train it")


def _network_for(survey: Survey) -> tuple[Network, str]:
    if survey.is_collection:
        return _for_graphs(survey), "the examples are separate graphs"
    return _for_subgraphs(survey), "the examples are subgraphs of one graph"


def has_cheap_walks(survey: Survey) -> bool:
    return survey.members <= SMALL_GRAPH * survey.labels and survey.nodes <= MOST_WALKED


def _for_graphs(survey: Survey) -> Network:
    walks = 16 if survey.features == "structure" and has_cheap_walks(survey) else 0
    keys = model_keys("gin", 0.003, layers=4, hidden=64, dropout=0.0, walks=walks)
    keys["train.weight_decay"] = 0.0
    return Network("GIN with norms and residuals", keys, STEPS)


def _for_subgraphs(survey: Survey) -> Network:
    keys = model_keys("sage", 0.003, layers=1, hidden=64, dropout=0.2, classifier=True)
    keys |= {"model.quantiles": survey.features == "table"}
    return Network("GraphSAGE, and then layers on each subgraph's own edges", keys, STEPS // 3)


def _trained(survey: Survey, network: Network) -> Settings:
    batch = 32 if survey.labels < 2000 else 64 if survey.labels < 10_000 else 128
    batch *= 4 if survey.labels > 200_000 else 1
    keys = network.keys | {"sampler": samplers(survey)[0], "sampler.batch_size": batch}
    steps = math.ceil(survey.labels / batch)
    wanted = min(max(network.steps / steps, FEWEST_EPOCHS), MOST_EPOCHS)
    return keys | one_cycle(max(1, int(min(wanted, SECONDS / epoch_seconds(survey, keys)))))


def samplers(survey: Survey) -> list[str]:
    is_small = survey.edges < 2**20 and fits_whole(survey, _for_subgraphs(survey).keys)
    return ["full" if survey.is_collection or is_small else "neighbor"]


def contenders(survey: Survey) -> Iterator[Settings]:
    """The default, with each of a few changes."""
    first = _trained(survey, _network_for(survey)[0])
    if survey.is_collection:
        first |= {f"model.{key}": True for key in ("projection", "residual", "classifier")}
        first |= {"model.norm": "batch"}
    first |= {"task.pooling": ["sum", "mean", "max"], "task.head_width": 128}
    first |= {"model.edge_features": bool(survey.edge_width)}
    yield first | {"task.pooling": ["mean", "max"]}
    yield first | {"model.walks": 16}
    yield first | {"model.hidden": 2 * first["model.hidden"], "model.dropout": 0.1}
    yield first | {"model.layers": first["model.layers"] + 2}
    yield first | {"model": "gcn"}
