"""Features that come as one array."""

from dataclasses import asdict

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers import checks
from gnnscale.readers.names import some
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.scaling import Scaling, change_of_units, needs_scaling, sampled, usual_size
from gnnscale.readers.spec import Spec
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import row_chunks


class Matrix:
    def __init__(self, origin: str, name: str, values: np.ndarray) -> None:
        self.origin = origin
        self.name = name
        self.values = values

    def settle(
        self,
        kind: str,
        labels: Labels | None,
        split: Split | None,
        options: ReadOptions,
        spec: Spec,
        notes: list[str],
    ) -> Scaling | None:
        """Check it, and return its scaling if it has gaps or raw measurements."""
        if not len(self.values):
            return None
        rows = split.train if split and not options.saved else np.arange(len(self.values))
        sample = self.values[sampled(rows, self.values.shape[1])].astype(np.float64)
        sample[np.isinf(sample)] = np.nan  # the store names it
        if not options.saved:
            if labels and self.name not in options.keep:
                self._check_for_label(labels)
            if needs_scaling(sample) or any(np.isnan(c).any() for c in row_chunks(self.values)):
                spec.scalings[kind] = asdict(Scaling.learn(sample))
        if kind not in spec.scalings:
            size = usual_size(sample)
            trained = (
                spec.sizes.get(kind, 0) if options.saved else spec.sizes.setdefault(kind, size)
            )
            what = f"{self.origin}: a number of {self.name}"
            checks.check_unchanged(options, what, change_of_units(trained, size))
            return None
        scaling = Scaling(**spec.scalings[kind])
        if len(scaling.scales) != self.values.shape[1]:
            raise UserError(
                f"The model was trained on {len(scaling.scales):,} features, but {self.origin} "
                f"has {self.values.shape[1]:,}. Give it in the same form."
            )
        what = f"{self.origin}: a column of {self.name}"
        checks.check_unchanged(options, what, scaling.change_in(sample))
        notes.append(f"{self.name} has gaps or wide scales, and is standardised as a table is")
        return scaling

    def _check_for_label(self, labels: Labels) -> None:
        def values(rows: np.ndarray, column: int) -> np.ndarray:
            return self.values[rows, column].astype(np.float64)

        if found := checks.copies_of_label(labels, values, range(self.values.shape[1])):
            what = f"column {some([str(column) for column in found])} of {self.name}"
            raise checks.refuse_copy(self.origin, what, "Remove it", self.name)
