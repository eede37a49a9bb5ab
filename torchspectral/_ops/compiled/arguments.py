"""A call as what an operator takes: a text for its structure, and flat lists of its tensors and numbers."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..._compat import is_traced
from ..._graph import DenseGraph, Graph
from ..._graph.call import Call, as_call, recordable
from ..._graph.grid import Grid
from ..._graph.topology import LIVE

recordable(Grid)


@recordable
def stored_graph(
    edge_index: Tensor, weight: Tensor | None, shape: list[int], batch: Any, directed: bool, mask: Any, pair_of: Tensor
) -> Graph:
    topology = LIVE.get(pair_of.data_ptr()) if mask is None else None
    if topology is not None:
        return Graph._on(topology, edge_index, weight)._shaped(tuple(shape))
    size = torch.Size(shape).numel()
    return Graph(edge_index, weight, size, batch=batch, directed=directed, mask=mask)._shaped(tuple(shape))


@recordable
def stored_matrices(weight: Tensor, loops: Tensor, shape: list[int], mask: Any, listing: Any, dtype: str) -> Graph:
    return DenseGraph(weight, loops, tuple(shape), mask, listing, getattr(torch, dtype.removeprefix("torch.")))


@recordable
def seeded_by(seed: Tensor) -> torch.Generator:
    return torch.Generator().manual_seed(int(seed))


def global_unless(generator: torch.Generator | None) -> Any:
    """That generator, or torch's global one, which a recorded program can only draw a seed from."""
    if generator is not None or not is_traced():
        return generator or torch.default_generator
    return Call("seeded_by", (torch.randint(2**31, (), device="cpu"),), {})


def _is_lost(tensor: Tensor) -> bool:
    """Whether export has not swapped it for a stand-in, and so takes it for a constant."""
    if torch.compiler.is_dynamo_compiling() or not torch.compiler.is_exporting():
        return False
    return type(tensor) in (Tensor, Parameter) and tensor.requires_grad


class Arguments:
    """`is_complete` unless some argument, such as an array or a function, has no place in an operator."""

    def __init__(self, call: Call) -> None:
        self.tensors: list[Tensor] = []
        self.integers: list[int] = []
        self.reals: list[float] = []
        self.is_complete = True
        self.text = self._written(call)

    def _written(self, value: Any) -> str:
        if value is None or isinstance(value, (bool, str)):
            return repr(value)
        if isinstance(value, Tensor):
            self.is_complete = self.is_complete and value.layout == torch.strided
            if _is_lost(value):
                raise RuntimeError(
                    "torch.export would lose the gradient of a tensor inside a stored Graph or Eigenbasis; store "
                    "the Graph without weights and call g.with_weight(self.weight), or export with strict=True"
                )
            self.tensors.append(value)
            return "0"
        if isinstance(value, (int, torch.SymInt)):
            self.integers.append(value)  # type: ignore[arg-type]
            return "1"
        if isinstance(value, float):
            self.reals.append(value)
            return "2"
        if isinstance(value, (list, tuple)):
            self.is_complete = self.is_complete and not any(isinstance(part, tuple) for part in value)
            return "[" + ",".join([self._written(part) for part in value]) + "]"
        call = as_call(value)
        if not isinstance(call, Call):
            self.is_complete = False
            return ""
        args = ",".join([self._written(part) for part in call.args])
        kwargs = ",".join([repr(name) + ":" + self._written(part) for name, part in call.kwargs.items()])
        return "(" + repr(call.name) + ",[" + args + "],{" + kwargs + "})"


_parsed = lru_cache(1024)(ast.literal_eval)


def read_call(text: str, tensors: list[Tensor], integers: list[int], reals: list[float]) -> Call:
    return _read(_parsed(text), (iter(tensors), iter(integers), iter(reals)))


def _read(item: Any, sources: tuple[Iterator, ...]) -> Any:
    """As a closure it would form a cycle, and keep the tensors until the next collection."""
    if type(item) is int:
        return next(sources[item])
    if isinstance(item, tuple):
        name, args, kwargs = item
        return Call(name, tuple(_read(args, sources)), {key: _read(part, sources) for key, part in kwargs.items()})
    return [_read(part, sources) for part in item] if isinstance(item, list) else item
