"""One operator makes any recorded call, and a second one its backward pass, both by the eager code.

The first leaves its autograd graph on a ticket that is saved for the second. Without it, the second calls again.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._compat import autograd_restored, is_forward_mode_active, is_traced
from ..._graph import Graph
from ..._graph.call import OPERATORS, Call, recordable
from .arguments import Arguments, read_call
from .shapes import Results, Rule, blank, edges, named

_RULES: dict[str, Rule] = {}


def compilable[**P, R](rule: Rule) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """For a function that returns a tensor or a tuple of them, which `rule` describes."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        name = recordable(function).__name__
        _RULES[name] = rule

        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> Any:
            if is_traced():
                flat = Arguments(Call(name, args, kwargs))
                if flat.is_complete and flat.tensors:
                    needs = [torch.is_grad_enabled() and tensor.requires_grad for tensor in flat.tensors]
                    results = torch.ops.torchspectral.call(flat.text, flat.tensors, flat.integers, flat.reals, needs)
                    return results[1] if len(results) == 2 else tuple(results[1:])
            return function(*args, **kwargs)

        OPERATORS[name] = run
        return run

    return decorate


@compilable(edges)
def listed_edges(g: Graph) -> tuple[Tensor, Tensor]:
    return g.edge_index.long(), g.weight.flatten().to(g.dtype)


@compilable(blank)
def blank_nodes(g: Graph) -> Tensor:
    return torch.empty(g.num_nodes, 0, dtype=torch.bool, device=g.device)


def _expected(*flat: Any) -> Results:
    recorded = read_call(*flat)
    return _RULES[recorded.name](named(recorded))


def _tracked(text: str, tensors: list[Tensor], integers: list[int], reals: list[float], needs: list[bool]) -> tuple:
    """The inputs as leaves, and the results."""
    with autograd_restored():
        leaves = [t.detach().requires_grad_() if need else t.detach() for t, need in zip(tensors, needs, strict=True)]
        results = read_call(text, leaves, integers, reals)()
    return leaves, [results] if isinstance(results, Tensor) else list(results)


@torch.library.custom_op("torchspectral::call", mutates_args=())
def call(text: str, tensors: list[Tensor], integers: list[int], reals: list[float], needs: list[bool]) -> list[Tensor]:
    """The ticket, and then the results. `needs` says which gradients to prepare for."""
    if is_forward_mode_active():
        raise NotImplementedError("an exported program has no forward-mode derivative; use the module itself")
    needs = [need and not torch.is_inference_mode_enabled() for need in needs]
    ticket, (leaves, results) = torch.zeros(1, device="cpu"), _tracked(text, tensors, integers, reals, needs)
    if any(needs):
        ticket.untyped_storage().kept = needs, leaves, results  # type: ignore[attr-defined]
    # Compiled code reads the memory as it was told to.
    for result, (shape, dtype) in zip(results, _expected(text, tensors, integers, reals), strict=True):
        sizes = zip(result.shape, shape, strict=True)
        if result.dtype != dtype or result.dim() != len(shape) or any(a != b for a, b in sizes if isinstance(b, int)):
            raise RuntimeError(f"a compiled call gave {result.dtype} {tuple(result.shape)}, not {dtype} {shape}")
    return [ticket, *(result.detach().clone(memory_format=torch.contiguous_format) for result in results)]


def _size(value: Any) -> Any:
    """A bad one is left for the call itself to refuse."""
    return value if isinstance(value, int | torch.SymInt) and value >= 0 else 1


@call.register_fake
def _(text: str, tensors: list[Tensor], integers: list[int], reals: list[float], needs: list[bool]) -> list[Tensor]:
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
    unknown: dict[str, Any] = defaultdict(torch.library.get_ctx().new_dynamic_size)
    blanks = (
        torch.empty([unknown[n] if isinstance(n, str) else _size(n) for n in shape], dtype=dtype, device=device)
        for shape, dtype in _expected(text, tensors, integers, reals)
    )
    return [torch.empty(1, device="cpu"), *blanks]


@torch.library.custom_op("torchspectral::pull_back", mutates_args=())
def pull_back(
    text: str,
    tensors: list[Tensor],
    integers: list[int],
    reals: list[float],
    needs: list[bool],
    ticket: Tensor,
    grads: list[Tensor],
) -> list[Tensor]:
    """The gradients in the tensors that `needs` marks."""
    prepared, *kept = getattr(ticket.untyped_storage(), "kept", [None])
    leaves, results = kept if prepared == needs else _tracked(text, tensors, integers, reals, needs)
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    # An unused result comes with zeros, which would cost a solve, and mislead the rule for tied eigenvalues.
    used = [(y, g) for y, g in zip(results, grads, strict=True) if y.requires_grad and g.any()]
    found: Any = [None] * len(leaves)
    if used:
        with autograd_restored():
            found = torch.autograd.grad([y for y, _ in used], leaves, [g for _, g in used], True, allow_unused=True)
    return [
        leaf.new_zeros(leaf.shape) if grad is None else grad.clone(memory_format=torch.contiguous_format)
        for leaf, grad in zip(leaves, found, strict=True)
    ]


@pull_back.register_fake
def _(text: str, tensors: list[Tensor], integers: Any, reals: Any, needs: list[bool], *_: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor, need in zip(tensors, needs, strict=True) if need]


def _setup_context(ctx: Any, inputs: tuple, output: list[Tensor]) -> None:
    ctx.text, tensors, ctx.integers, ctx.reals, _ = inputs
    ctx.mark_non_differentiable(output[0])
    ctx.save_for_backward(output[0], *tensors)


def _backward(ctx: Any, grads: list[Tensor]) -> tuple:
    (ticket, *tensors), needs = ctx.saved_tensors, list(ctx.needs_input_grad[1])
    found = iter(pull_back(ctx.text, tensors, ctx.integers, ctx.reals, needs, ticket, list(grads[1:])))
    # torch wants the structure of the inputs, in which an empty list passes for one of tensors.
    numbers: list[Any] = [None if part else [] for part in (ctx.integers, ctx.reals)]
    return None, [next(found) if need else None for need in needs], *numbers, None


def _refuse(*_: Any) -> None:
    raise NotImplementedError("an exported program has no second derivatives; use the module itself")


pull_back.register_autograd(_refuse, setup_context=lambda ctx, inputs, output: None)
call.register_autograd(_backward, setup_context=_setup_context)
