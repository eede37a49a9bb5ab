"""Hyperparameters that are fixed, or learned within their valid range."""

import math
from typing import Any

import torch
from torch import Tensor

from .._graph import checks

_MARGIN = 1e-2
_LOG_LIMIT, _LOGIT_LIMIT = 40.0, 20.0


class Layer(torch.nn.Module):
    """A learned hyperparameter `name` is stored as the unconstrained parameter `raw_name`.

    Reading `layer.name` gives its current value: the exponential of the parameter, or for a value in
    `[0, 1]` its sigmoid.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._shown, self._fractions = list(settings), set[str]()
        for name, value in settings.items():
            setattr(self, name, value)

    def _fixed(self, name: str, value: Any) -> None:
        """Hold a value as given. A plain tensor follows `.to()` but stays out of the `state_dict`."""
        self._shown.append(name)
        if isinstance(value, Tensor) and not isinstance(value, torch.nn.Parameter):
            self.register_buffer(name, value, persistent=False)
        else:
            setattr(self, name, value)

    def _hyperparameter(
        self,
        name: str,
        value: checks.Scalar,
        learnable: bool,
        *,
        strict: bool = False,
        fraction: bool = False,
    ) -> None:
        """Add a value that is at least 0, above 0 if `strict`, and at most 1 if `fraction`."""
        values = checks.tensor(name, value).detach()
        checks.in_range(name, values, 0, 1 if fraction else math.inf, strict)
        if not learnable:
            self._fixed(name, value)
            return
        self._shown.append(name)
        # No parameter maps onto the boundary, and none near it has a useful gradient.
        values = values.double().where(values > 0, _MARGIN)
        if fraction:
            self._fractions.add(name)
        raw = values.where(values < 1, 1 - _MARGIN).logit() if fraction else values.log()
        self.register_parameter(f"raw_{name}", torch.nn.Parameter(raw.to(torch.get_default_dtype())))

    def __getattr__(self, name: str) -> Any:
        if f"raw_{name}" not in self.__dict__.get("_parameters", ()):
            return super().__getattr__(name)
        raw = getattr(self, f"raw_{name}")
        raw = raw.to(torch.promote_types(raw.dtype, torch.float32))
        return (
            raw.clamp_min(-_LOGIT_LIMIT).sigmoid()
            if name in self._fractions
            else raw.clamp(-_LOG_LIMIT, _LOG_LIMIT).exp()
        )

    def extra_repr(self) -> str:
        def show(value: Any) -> str:
            if not isinstance(value, Tensor):
                return repr(value)
            return f"{value.item():.4g}" if value.numel() == 1 else f"tensor of shape {tuple(value.shape)}"

        settings = [f"{name}={show(getattr(self, name))}" for name in self._shown]
        return ", ".join(settings + ["learnable=True"] * bool(self._parameters))
