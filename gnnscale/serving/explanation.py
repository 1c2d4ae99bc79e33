"""Which columns and neighbours drove a prediction, and which columns matter over a split."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.core.time import AGE_STEPS
from gnnscale.engine.attribution import Attribution, Shares
from gnnscale.errors import UserError
from gnnscale.readers import naming
from gnnscale.readers.spec import Spec
from gnnscale.runtime.console import say, track, warn
from gnnscale.serving.asking import Asked, asked
from gnnscale.serving.request import USUAL_TOP, Question
from gnnscale.serving.trained import Trained
from gnnscale.store.labels import Split
from gnnscale.store.source import PAIRS
from gnnscale.tasks.objectives import Classification, MultiLabel, Regression

MOST_EXAMPLES = 200  # of a split
FEWEST_EXAMPLES = 10
MOST_WORK = 2**26  # rows and edges, after which a split's sample is large enough
SCHEMA = pa.schema(
    {"id": pa.string(), "kind": pa.string(), "name": pa.string()}
    | {"score": pa.float64(), "type": pa.string(), "prediction": pa.string()}
)


class Cause(NamedTuple):
    kind: str
    name: str
    type: str  # of the node, or of the table that has the column


def explanation(model: Trained, question: Question, part: str | None) -> pa.Table:
    is_named = question.nodes is not None or question.pairs is not None
    if is_named and part:
        raise UserError("--split is for columns over many examples. Remove it, or name none.")
    if model.subject in PAIRS and (question.nodes or (model.subject == "links" and not is_named)):
        raise UserError("This run predicts for pairs of nodes. Name some with --pairs FILE.")
    if model.subject not in PAIRS and question.pairs:
        raise UserError("--pairs is for a run with task=link or task=edge. Use --nodes.")
    network = model.parts.network
    if network.smooths or (network.precomputes and not network.uses_edges):
        warn("Smoothing and propagation are not traced back to the neighbours that they read.")
    explainer = Explainer(model, question.top or USUAL_TOP)
    if is_named:
        rows = explainer.of_each(asked(model, replace(question, top=None)))
    else:
        rows = explainer.of_split(part or "test")
    columns = list(zip(*rows, strict=True)) or [()] * len(SCHEMA)
    return pa.table(list(map(list, columns)), schema=SCHEMA)


class Explainer:
    def __init__(self, model: Trained, top: int) -> None:
        self.model = model
        self.top = top
        self.spec = Spec(**model.schema.spec)
        self.attributions: dict[Trained, Attribution] = {}

    def shares_of(self, example: Examples) -> Shares:
        model = self.model.for_example(example)
        if model not in self.attributions:
            self.attributions[model] = Attribution(model.parts.inference, model.task)
        return self.attributions[model](example, self._weights)

    def of_each(self, those: Asked) -> Iterator[tuple]:
        seen: Counter[str] = Counter()
        for place in track(range(len(those.examples)), "Explaining"):
            one = those[place : place + 1]
            shares = self.shares_of(one.examples)
            name = " -> ".join(ids[0].as_py() for ids in one.ids(self.model).values())
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            scores = self._columns(shares) | self._nodes(shares, one)
            explained = self.model.task.objective.classes[self._chosen(shares.outputs)]
            yield from ((*row, explained) for row in self._strongest(name, scores))

    def of_split(self, part: str) -> Iterator[tuple]:
        """Each column's mean size, over a sample."""
        if part not in Split._fields:
            raise UserError(f"--split is '{part}', but must be train, val or test.")
        rows = np.flatnonzero(self.model.truth.parts == Split._fields.index(part))
        if not len(rows):
            raise UserError(
                f"No example here is of the run's {part} split. Name some with --nodes."
            )
        those = Asked.of_rows(
            self.model, np.random.default_rng(0).permutation(rows)[:MOST_EXAMPLES]
        )
        sizes: dict[Cause, float] = defaultdict(float)
        work = 0
        for place in track(range(len(those.examples)), "Explaining"):
            shares = self.shares_of(those.examples[place : place + 1])
            for cause, score in self._columns(shares).items():
                sizes[cause] += abs(score)
            work += shares.work
            if work > MOST_WORK and place + 1 >= FEWEST_EXAMPLES:
                break
        say(f"from {place + 1:,} of the {len(rows):,} examples of the {part} split")
        means = {cause: size / (place + 1) for cause, size in sizes.items()}
        return ((*row, None) for row in self._strongest(part, means))

    def _chosen(self, outputs: Tensor) -> Tensor:
        """The predicted class, the likeliest label, or the first number."""
        objective = self.model.task.objective
        if isinstance(objective, Classification):
            return objective.choices(outputs[None].cpu(), self.model.decision)[0]
        return outputs.argmax() if isinstance(objective, MultiLabel) else torch.tensor(0)

    def _weights(self, outputs: Tensor) -> Tensor:
        """A class is set against the others."""
        objective = self.model.task.objective
        weights = F.one_hot(self._chosen(outputs), len(outputs)).to(outputs)
        if isinstance(objective, Classification):
            return weights - (1 - weights) / (len(outputs) - 1)
        return weights * (objective.deviations[0] if isinstance(objective, Regression) else 1)

    def _strongest(self, example: str, scores: dict[Cause, float]) -> Iterator[tuple]:
        counts: dict[str, int] = defaultdict(int)
        for cause, score in sorted(scores.items(), key=lambda item: -abs(item[1])):
            counts[cause.kind] += 1
            if score and counts[cause.kind] <= self.top:
                yield example, cause.kind, cause.name, score, cause.type

    def _columns(self, shares: Shares) -> dict[Cause, float]:
        """Over every node and edge that has the column."""
        scores: dict[Cause, float] = defaultdict(float)

        def add(names: list[str], values: Tensor, table: str) -> None:
            for place in values.nonzero().flatten().tolist():
                name = names[place] if place < len(names) else f"{table} feature {place}"
                scores[Cause("column", name, table)] += float(values[place])

        for named, names in zip(self.model.names.types, self._node_columns, strict=True):
            is_own = (shares.nodes >= named.span.start) & (shares.nodes < named.span.stop)
            add(names, shares.features[is_own].sum(0), named.kind)
        times = ["(age)"] * AGE_STEPS + ["(number of earlier edges)"]
        add([*naming.edge_columns(self.spec), *times], shares.edge_features.sum(0), "edge")
        own = self.spec.edge_columns.get(self.spec.rows_of or "", [])
        add(naming.of_encodings(own), shares.example_features, "example")
        add(["(the edges around the pair)"] * len(shares.evidence), shares.evidence, "example")
        add(["(learned rows and known labels)"], shares.own_rows.sum(0, True), "node")
        return scores

    @cached_property
    def _node_columns(self) -> list[list[str]]:
        """For each type, as the network reads them."""
        schema = self.model.schema
        network = self.model.parts.network
        width = self.model.parts.inference.data.features.shape[1]
        if schema.structural:
            return [[f"({schema.structural} features)"] * width] * len(self.model.names.types)
        types = schema.types
        widths = (
            zip(types.names, types.widths, strict=True) if types else [("node", schema.features)]
        )
        kinds = network.inputs.kinds
        made = ["(degree)"] * kinds.degree + ["(walks)"] * kinds.walks
        hops = (
            max(1, width // max(schema.features, 1)) if not network.uses_edges else 1
        )  # as SIGN's
        return [naming.node_columns(self.spec, *each) * hops + made for each in widths]

    def _nodes(self, shares: Shares, one: Asked) -> dict[Cause, float]:
        """Each one's columns, learned row and edges. A graph's own are its nodes."""
        nodes, places = torch.cat([shares.nodes, shares.edge_sources]).unique(return_inverse=True)
        parts = [shares.features.sum(1) + shares.own_rows, shares.edge_features.sum(1)]
        totals = torch.zeros(len(nodes)).index_add_(0, places, torch.cat(parts))
        is_own = torch.isin(nodes, one.examples.nodes)
        kinds = {"node": is_own} if self.model.subject == "graphs" else {}
        scores = {}
        for kind, is_meant in (kinds | {"neighbor": ~is_own}).items():
            meant = totals[is_meant]
            for place in meant.abs().topk(min(self.top, len(meant))).indices.tolist():
                scores[self._cause(kind, int(nodes[is_meant][place]))] = float(meant[place])
        return scores

    def _cause(self, kind: str, node: int) -> Cause:
        for named in self.model.names.types:
            if node in named.span:
                return Cause(kind, named(np.array([node]))[0].as_py(), named.kind)
        return Cause(kind, "(virtual node)", "node")
