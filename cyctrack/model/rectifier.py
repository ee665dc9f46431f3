"""The ReLU that the encoder and both heads use."""

from torch import nn


class Rectifier(nn.ReLU):
    """An in-place ReLU that says on which axis its units lie, so that training can watch them."""

    def __init__(self, axis: int = 1) -> None:
        super().__init__(inplace=True)
        self.axis = axis
