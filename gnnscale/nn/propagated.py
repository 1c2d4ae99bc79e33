"""SGC and SIGN: features are propagated once, and training needs no edges."""

from typing import Any

from gnnscale.core.dataset import Dataset
from gnnscale.core.options import Options
from gnnscale.core.schema import Types
from gnnscale.errors import UserError
from gnnscale.nn.heads import HeadMaker, NodeHead
from gnnscale.nn.layer import Dense, Layer
from gnnscale.nn.network import Network
from gnnscale.nn.options import Depth, Width
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.propagation import JoinedPowers, Power


class _Propagated(Network):
    precomputes = True

    @classmethod
    def layer_of(cls, options: Options) -> type[Layer]:
        return Dense


def _refuse_types(types: Types | None) -> None:
    if types and len(set(types.widths) - {0}) > 1:
        raise UserError(
            "sgc and sign would average features of different widths. Use model=sage or model=hgt."
        )


class SGC(_Propagated):
    """A linear classifier on Â^K X, where K is `layers` (Wu et al., 2019)."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: HeadMaker = NodeHead,
        *,
        layers: Depth = 2,
        **options: Any,
    ) -> None:
        _refuse_types(types)
        super().__init__(inputs, outputs, None, head, layer=Dense, layers=1, **options)
        self.hops = layers

    def view(self, data: Dataset, memory: Memory) -> Dataset:
        return super().view(Power(self.hops)(data, memory), memory)


class SIGN(_Propagated):
    """X, ÂX, ..., Â^K X, each through a linear map, then joined and through an MLP.

    Frasca et al., 2020.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: HeadMaker = NodeHead,
        *,
        layers: Depth = 2,
        hidden: Width = 128,
        **options: Any,
    ) -> None:
        _refuse_types(types)
        parts = layers + 1
        super().__init__(
            parts * inputs, outputs, None, head, layer=Dense, hidden=hidden, layers=3, **options
        )
        self.hops = layers
        encoder = self.encoder
        encoder.widths[1] = parts * hidden
        encoder.layers[0] = Dense(parts * inputs, parts * hidden, False, parts)
        encoder.norms[0] = type(encoder.norms[0])(parts * hidden)
        encoder.layers[1] = Dense(parts * hidden, hidden, False)

    def view(self, data: Dataset, memory: Memory) -> Dataset:
        return super().view(JoinedPowers(self.hops)(data, memory), memory)
