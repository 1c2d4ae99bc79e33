"""What can be scored with no graph, on the same split."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from gnnscale.config.build import Parts, build
from gnnscale.config.groups import with_settings
from gnnscale.config.settings import parse
from gnnscale.core.dataset import Dataset
from gnnscale.errors import UserError, explain
from gnnscale.runtime.console import say
from gnnscale.store.cache import derived
from gnnscale.store.source import PAIRS

MOST_BYTES = 2**30  # of features; past that, the model without the graph no longer costs little
WORKING_BYTES = 2**27
WITHOUT_GRAPH = {
    "model": "mlp",
    "model.hidden": 64,
    "sampler": "neighbor",
    "hardware": "cpu",
    "train.epochs": 100,
    "train.max_steps": 300,
    "train.patience": 15,
    "train.lr": 0.01,
    "train.weight_decay": "auto",
    "train.schedule": None,
    "train.clip": None,
    "train.validation": "auto",
}
FOR_SETS = {
    "model.dropout": 0.0,
    "sampler.batch_size": 128,
    "train.max_steps": 600,
    "task.pooling": ["sum", "mean"],
    "task.head_width": 64,
    "task.inner_layers": 0,
}


def baselines(parts: Parts) -> dict[str, float | None]:
    """Each one's test score in the run's metric."""
    data = parts.examples
    scores = parts.task.baselines(data)
    if parts.task.subject in PAIRS:
        return scores
    if data.schema.sets and not data.schema.features:  # their sizes may still tell
        data = replace(data, features=torch.ones(data.graph.nodes, 1))
    types = data.schema.types
    has_features = types.widths[types.labelled] if types else data.features.shape[1]
    is_pointless = parts.config.model.name == "mlp" and not parts.data.schema.structural
    needed = WORKING_BYTES + 2 * data.graph.nodes * len(data.schema.classes)
    is_cheap = data.features.nbytes <= MOST_BYTES and needed < parts.memory.available()
    if has_features and is_cheap and not is_pointless:
        try:
            baseline = WithoutGraph(json.dumps(asdict(parts.saved_config.task)))
            scores["without_graph"] = baseline(parts, data)
        except (UserError, OSError) as error:  # the run itself has succeeded
            say(f"The baseline without the graph was left out: {explain(error)}")
    return scores


@dataclass(frozen=True)
class WithoutGraph:
    """A small MLP on each node's own features. Every run on the graph shares its score."""

    task: str
    settings: str = json.dumps(WITHOUT_GRAPH)

    def __call__(self, run: Parts, data: Dataset) -> float | None:
        def train(folder: Path) -> None:
            settings = WITHOUT_GRAPH | (FOR_SETS if data.schema.sets else {})
            tree = with_settings(run.saved_config.tree() | {"seed": 0}, settings)
            parts = build(parse(tree), memory=run.memory)
            parts.stored = parts.data = parts.training_data = data
            if parts.survey.features == "table":
                parts.change({"model.quantiles": True})
            for _ in parts.loop.epochs():
                pass
            _, test, decision = parts.loop.test()
            score = parts.task.objective.score(parts.task.objective.metric, test, decision)
            (folder / "score.json").write_text(json.dumps(score))

        folder = derived(data.folder, self, "Training a baseline without the graph", train)
        return json.loads((folder / "score.json").read_text())
