"""The forms in which a layer's rows may come."""

from torch import Tensor

from gnnscale.core.disk import DiskRows
from gnnscale.core.sparse import SparseRows

Table = Tensor | SparseRows | DiskRows
