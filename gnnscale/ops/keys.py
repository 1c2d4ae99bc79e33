"""Random keys. Every draw is a hash of a key and a node, so threads and order change nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor

_WORD = 2**64


def _mix(value: int) -> int:
    """SplitMix64's step, as a signed 64-bit number."""
    value = (value + 0x9E3779B97F4A7C15) % _WORD
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % _WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB % _WORD
    return (value ^ value >> 31) - _WORD // 2


@dataclass(frozen=True, eq=False)
class Key:
    """`state` is a tensor, so that a recorded step can be replayed with another."""

    state: Tensor
    path: int = 0

    @classmethod
    def of(cls, *numbers: int, device: torch.device | str = "cpu") -> "Key":
        state = 0
        for number in numbers:
            state = _mix(state + number)
        return cls(torch.full((1,), state, device=device))

    def fold(self, number: int) -> "Key":
        """An independent key, for one hop or layer."""
        return Key(self.state, _mix(self.path + number))

    def to(self, device: torch.device) -> "Key":
        return Key(self.state.to(device, non_blocking=True), self.path)

    @property
    def word(self) -> Tensor:
        """The key as kernels take it: one number, on its device."""
        return self.state ^ self.path

    def __int__(self) -> int:
        return int(self.state) ^ self.path
