"""Adam, through torch's fused kernel. The optimizer classes would import a compiler: 1 s a run."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        # For each parameter: the mean of its gradients, that of their squares, and the steps taken.
        self.state = [
            [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())] for p in self.parameters
        ]

    def restore(self, state: list[list[Tensor]]) -> None:
        self.state = [
            [part.to(p.device) for part in parts]
            for p, parts in zip(self.parameters, state, strict=True)
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        used = [
            (p, p.grad, *state)
            for p, state in zip(self.parameters, self.state, strict=True)
            if p.grad is not None
        ]
        parameters, grads, means, squares, steps = map(list, zip(*used, strict=True))
        adam(
            parameters,
            grads,
            means,
            squares,
            [],
            steps,
            fused=True,
            capturable=parameters[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None
