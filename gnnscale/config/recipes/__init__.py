"""With no model named, a recipe is picked by the graph's traits. Nothing here imports torch.

Their settings were chosen on validation scores.
"""

from collections.abc import Iterator
from types import ModuleType

from gnnscale.config.recipes import graphs, nodes, pairs, timed
from gnnscale.config.recipes.common import (
    Features,
    Recipe,
    Settings,
    Survey,
    depth_of,
    epoch_seconds,
)
from gnnscale.config.settings import Config

__all__ = ["Features", "Survey", "contenders", "depth_of", "epoch_seconds", "pick", "samplers"]


def pick(survey: Survey, config: Config) -> Recipe:
    """It fits a sampler that is named, and a limit on the training that is given."""
    recipe: Recipe = _family(survey).pick(survey, config)
    if "model.aggregator" in (config.given or ()):
        recipe.settings["model"] = "sage"
    if survey.edge_width and recipe.settings["model"] == "gcn":
        recipe.settings["model.edge_features"] = True
    return recipe


def samplers(survey: Survey) -> list[str]:
    """Those worth a search."""
    return _family(survey).samplers(survey)


def contenders(survey: Survey) -> Iterator[Settings]:
    """Where a search starts."""
    usual = {"train.weight_decay": min(5e-4, 0.07 / survey.labels)}
    return (usual | settings for settings in _family(survey).contenders(survey))


def _family(survey: Survey) -> ModuleType:
    if survey.is_timed:
        return timed
    return {"node": nodes, "graph": graphs}.get(survey.task, pairs)
