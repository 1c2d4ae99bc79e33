"""Recipes for a task on nodes, after Luo, Shi and Wu (2024)."""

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

FEW_LABELS = 2_500
ALIKE = 0.3  # the homophily from which neighbours count as alike
FEWEST_STEPS = 100  # of full-batch training
REPEATS = 5  # full-batch steps between validations
SAMPLED_STEPS = 600
DEEP_BYTES = 2**31  # that a third sampled hop wants to spare
MOST_DEEP_ENTRIES = 2**28  # more features may be on a disk, and a third hop reads ten times as many


def pick(survey: Survey, config: Config) -> Recipe:
    network, why = _network_for(survey)
    keys = dict(network.keys)
    if is_free(config) and (training := _full_batch(survey, network)):
        return Recipe(keys | training, f"{why}, so {network.title}, in full batch")

    is_roomy = survey.spare_bytes > DEEP_BYTES and survey.entries <= MOST_DEEP_ENTRIES
    if not is_roomy:
        plain = {"model": "sage", "model.layers": depth_of(config.sampler.tree()) or 2}
        return Recipe(plain, "the graph is large for the memory, so a plain GraphSAGE")
    if not _full_batch(survey, network):
        network, why = _sampled(survey), "the graph is large"
        keys = dict(network.keys)
    # Every sampler can train this one, so that a sweep over them compares one model.
    keys.pop("model.per_relation", None)
    keys["model.layers"] = depth_of(config.sampler.tree()) or min(keys["model.layers"], 3)
    keys["train.lr"] = 0.01
    if is_free(config):
        epochs = math.ceil(SAMPLED_STEPS / math.ceil(survey.labels / 1024))
        keys |= one_cycle(min(max(epochs, 3), 100))
    how = "by neighbour sampling" if is_free(config) else "as any sampler can train it"
    return Recipe(keys, f"{why}, so {network.title}, {how}")


def _network_for(survey: Survey) -> tuple[Network, str]:
    is_alike = survey.homophily is None or survey.homophily >= ALIKE
    if survey.is_typed:
        return _typed(survey), "the graph is typed"
    if survey.features == "structure":
        return _shallow(survey), "the features come from the graph"
    if survey.features == "table":
        return _deep(survey), "the features are a table's columns"
    if not is_alike:
        return _plain(survey), f"neighbours' labels are unlike (homophily {survey.homophily:.2f})"
    if survey.features == "vectors":
        return _smooth(survey), "neighbours are alike, and the features dense"
    if survey.labels <= FEW_LABELS:
        return _regularised(survey), "labels are few for so many features"
    return _wide(survey), "neighbours are alike, and labels many"


_BLOCK = {"projection": True, "learned_residual": True, "classifier": True}


def _regularised(survey: Survey) -> Network:
    keys = model_keys("gcn", 0.02, layers=2, hidden=256, dropout=0.7, input_dropout=0.7)
    return Network("a GCN with heavy dropout", keys, 200)


def _wide(survey: Survey) -> Network:
    keys = model_keys(
        "gcn", layers=3, hidden=128, dropout=0.5, input_dropout=0.4, norm="layer", **_BLOCK
    )
    title = "a GCN with a projection, norms and residuals"
    return Network(title, keys | {"model.residual": True}, 300)


def _deep(survey: Survey) -> Network:
    """Twice as many layers as the hops that reach the whole graph, unless labels are few."""
    hops = math.log(survey.nodes) / math.log(max(survey.degree, 3))
    is_few = survey.labels <= FEW_LABELS
    layers = 2 if is_few else min(max(round(2 * hops), 2), 10)
    dropout = 0.5 if is_few else 0.25
    keys = model_keys(
        "gcn", 0.02, layers=layers, hidden=64, dropout=dropout, norm="batch", **_BLOCK
    )
    title = "a narrow GCN with norms and learned residuals, on their quantiles"
    return Network(title, keys | _quantiles(survey), 150 if is_few else 60 * layers)


def _smooth(survey: Survey) -> Network:
    keys = model_keys("gcn", layers=3, hidden=128, dropout=0.5, learned_residual=True)
    return Network("a GCN of three layers with learned residuals", keys, 100)


def _plain(survey: Survey) -> Network:
    keys = model_keys("sage", layers=2, hidden=128, dropout=0.5)
    return Network("GraphSAGE, which keeps a node apart from them", keys, 200)


def _shallow(survey: Survey) -> Network:
    keys = model_keys("sage", layers=2, hidden=256, dropout=0.5, input_dropout=0.4)
    return Network("a wide GraphSAGE", keys, 300)


def _typed(survey: Survey) -> Network:
    dropout = 0.7 if survey.labels <= FEW_LABELS else 0.4
    keys = model_keys("sage", layers=2, hidden=128, dropout=dropout, per_relation=True)
    return Network("GraphSAGE", keys, 100)


def _sampled(survey: Survey) -> Network:
    layers = 2 if survey.is_typed else 3  # there, each relation has a fanout
    keys = model_keys("sage", layers=layers, hidden=128, dropout=0.3, norm="layer")
    return Network("GraphSAGE with norms", keys | _quantiles(survey), FEWEST_STEPS)


def _quantiles(survey: Survey) -> Settings:
    if survey.features != "table":
        return {}
    # An inductive run trains on other degrees than it is tested on.
    return {"model.quantiles": True, "model.degree": not survey.is_inductive}


def _full_batch(survey: Survey, network: Network, seconds: float = SECONDS) -> Settings | None:
    """None if that would not fit the memory, or the time."""
    keys: Settings = network.keys | {"sampler": "full", "sampler.repeats": REPEATS}
    epochs = min(network.steps // REPEATS, int(seconds / epoch_seconds(survey, keys)))
    if epochs * REPEATS < min(network.steps, FEWEST_STEPS) or not fits_whole(survey, keys):
        return None
    return {"sampler": "full", "sampler.repeats": REPEATS, **one_cycle(epochs)}


def samplers(survey: Survey) -> list[str]:
    """Those worth a search."""
    fits = _full_batch(survey, _plain(survey), 4 * SECONDS)
    return ["full", "neighbor"] if fits else ["neighbor", "cluster"]


def contenders(survey: Survey) -> Iterator[Settings]:
    """Where a search starts: the default with what it leaves out, larger, and the other recipes."""
    first, _ = _network_for(survey)
    if not _full_batch(survey, first):
        first = _sampled(survey)
    keys = first.keys
    changes: list[Settings] = [
        {"model.labels": True},
        {"model.hidden": min(2 * keys["model.hidden"], 512), "model.dropout": 0.6},
        {"model.smoothing": 0.5},
        {"model.layers": keys["model.layers"] + 1},
        {"model": "gat"},
    ]
    networks = [first._replace(keys=keys | change) for change in changes]
    networks += [kind(survey) for kind in (_wide, _deep, _regularised, _plain, _smooth)]
    for network in networks:
        sampled = {"sampler": "neighbor", "sampler.fanouts": 10, **one_cycle(10)}
        training = _full_batch(survey, network, 4 * SECONDS) or sampled
        yield network.keys | training
