"""placeholder"""
from dataclasses import dataclass
import torch
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.points.estimate import chance
@dataclass
class Belief(Rows):
    doubt: torch.Tensor
    @classmethod
    def start(cls,n): return cls(torch.zeros(n))
    def update(self,s,miss=None,home=None): return chance(s.score)
