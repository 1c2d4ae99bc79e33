"""SGC and SIGN: features are propagated once, and training needs no edges."""

from dataclasses import replace
from typing import Any

from gnnscale.data.propagation import propagated, side_by_side
from gnnscale.errors import UserError
from gnnscale.graph import Dataset, Types
from gnnscale.nn.layer import Dense
from gnnscale.nn.network import Network


def _refuse_types(types: Types | None) -> None:
    if types and len(set(types.widths) - {0}) > 1:
        raise UserError(
            "sgc and sign would average features of different widths. Use model=sage or model=hgt."
        )


class SGC(Network):
    """A linear classifier on Â^K X, where K is `layers`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        *,
        layers: int = 2,
        **options: Any,
    ) -> None:
        _refuse_types(types)
        super().__init__(inputs, outputs, layer=Dense, layers=1, **options)
        self.hops = layers

    def view(self, data: Dataset) -> Dataset:
        return super().view(replace(data, features=propagated(data, self.hops)))


class SIGN(Network):
    """X, ÂX, ..., Â^K X, each through a linear map, then joined and through an MLP."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        *,
        layers: int = 2,
        hidden: int = 128,
        **options: Any,
    ) -> None:
        _refuse_types(types)
        parts = layers + 1
        super().__init__(parts * inputs, outputs, layer=Dense, hidden=hidden, layers=3, **options)
        self.hops, self.widths[1] = layers, parts * hidden
        self.layers[0] = Dense(parts * inputs, parts * hidden, False, parts)
        self.norms[0] = type(self.norms[0])(parts * hidden)
        self.layers[1] = Dense(parts * hidden, hidden, False)

    def view(self, data: Dataset) -> Dataset:
        return super().view(replace(data, features=side_by_side(data, self.hops)))
