"""Preconditioned conjugate gradients, on several right-hand sides at once."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

Scalars = Any
"""One number for each right-hand side, as a tensor or an array."""


class ConjugateGradients(ABC):
    """Solves `A x = b`, from x and its residual r, both of which it overwrites. When to stop is left to the caller.

    A subclass supplies the operations on vectors, which it may fuse. A step leaves its `x += alpha p` to the next one,
    which reads p anyway, or to `settle`.

    Attributes:
        z: the preconditioned residual.
        rho: `rᵀ z`, which estimates the squared energy norm of the error.
        curvature: `pᵀ A p` of the last step.
        alpha: the length of the last step, and 0 where none was taken.
    """

    library: Any = torch
    """Of the scalars."""

    def __init__(self, x: Tensor, r: Tensor, p: Tensor) -> None:
        self.x, self.r, self.p, self.steps = x, r, p.zero_(), 0
        self.z, self.rho = self.precondition()
        self.alpha = self.curvature = self._previous = self.library.zeros_like(self.rho)

    @abstractmethod
    def product(self, p: Tensor) -> Tensor: ...

    @abstractmethod
    def dots(self, y: Tensor, x: Tensor) -> Scalars: ...

    @abstractmethod
    def precondition(self) -> tuple[Tensor, Scalars]:
        """z and rho for the present r."""

    def descend(self, q: Tensor, alpha: Scalars) -> tuple[Tensor, Scalars]:
        """`r −= alpha q`, and then `precondition`."""
        self.r.addcmul_(q, alpha.to(q.dtype), value=-1)
        return self.precondition()

    def redirect(self, alpha: Scalars, beta: Scalars) -> None:
        """`x += alpha p`, and then `p = z + beta p`."""
        self.x.addcmul_(self.p, alpha.to(self.p.dtype))
        torch.addcmul(self.z, self.p, beta.to(self.p.dtype), out=self.p)

    def step(self, is_running: Scalars) -> None:
        """The right-hand sides that are not running stay as they are, and later start on a fresh direction."""
        where = self.library.where
        self.redirect(self.alpha, where(self._previous > 0, self.rho / self._previous, 0))
        q = self.product(self.p)
        self.curvature = self.dots(self.p, q)
        is_running = is_running & (self.curvature > 0)
        self.alpha, self._previous = where(is_running, self.rho / self.curvature, 0), where(is_running, self.rho, 0)
        self.z, self.rho = self.descend(q, self.alpha)
        self.steps += 1

    def settle(self) -> Tensor:
        """x, with the last step in it."""
        self.x.addcmul_(self.p, torch.as_tensor(self.alpha, dtype=self.p.dtype, device=self.p.device))
        self.alpha = self.library.zeros_like(self.alpha)
        return self.x

    def resume(self) -> None:
        """Go on after r has been formed anew. Where it has jumped, the old direction is of no use."""
        self.z, self.rho = self.precondition()
        self._previous = self.library.where(self.rho < self._previous, self._previous, 0)
