"""Recipes for a timed graph, where each example samples its own past."""

import math
from collections.abc import Iterator

from gnnscale.config.recipes.common import (
    Network,
    Recipe,
    Settings,
    Survey,
    depth_of,
    is_free,
    model_keys,
    one_cycle,
)
from gnnscale.config.settings import Config

MOST_EPOCHS = 15
MOST_STEPS = 3000


def pick(survey: Survey, config: Config) -> Recipe:
    network = _network_for(survey)
    reason = f"examples have times, so {network.title}"
    if is_free(config):
        return Recipe(_trained(survey, network), reason)
    depth = depth_of(config.sampler.tree()) or network.keys["model.layers"]
    fanouts = {"sampler.fanouts": _fanout(survey)} if config.sampler.name == "neighbor" else {}
    return Recipe(network.keys | {"model.layers": depth} | fanouts, reason)


def _fanout(survey: Survey) -> int:
    return 16 if survey.task == "link" else 8


def _network_for(survey: Survey) -> Network:
    keys = model_keys("sage", 0.005, layers=2, hidden=64, dropout=0.2, per_relation=True)
    if survey.task == "node":
        title = "GraphSAGE over each one's latest neighbours"
        return Network(title, keys | {"model.classifier": True}, 400)
    title = "GraphSAGE over the latest events, and a head that reads the pair's past"
    keys |= {"model.layers": 1, "model.hidden": 32, "task.head": "common"}
    if survey.task == "link":
        keys |= {"model.ids": survey.is_bipartite, "task.loss": "softmax", "train.lr": 0.01}
    return Network(title, keys, 600)


def _trained(survey: Survey, network: Network) -> Settings:
    batch = min(max(survey.labels // 40, 16), 256 if survey.labels < 2**18 else 1024)
    steps = math.ceil(survey.labels / batch)
    epochs = min(math.ceil(network.steps / steps), MOST_EPOCHS)
    limit = {"train.max_steps": MOST_STEPS} if steps > MOST_STEPS else {}
    training = {
        "sampler": "neighbor",
        "sampler.batch_size": batch,
        "sampler.fanouts": _fanout(survey),
    }
    return network.keys | training | one_cycle(epochs) | limit


def samplers(survey: Survey) -> list[str]:
    return ["neighbor"]


def contenders(survey: Survey) -> Iterator[Settings]:
    """The default, with each of a few changes."""
    first = _trained(survey, _network_for(survey))
    yield first | {"sampler.fanouts": 2 * first["sampler.fanouts"]}
    yield first | {"model.layers": 3 - first["model.layers"]}
    yield first | {"model.hidden": 2 * first["model.hidden"], "model.dropout": 0.4}
    yield first | {"model.ids": not first.get("model.ids")}
    yield first | {"train.epochs": 3 * first["train.epochs"]}
