"""Prints the launches, waits and terms of a call, forward and backward, on a graph that has been used before.

On the simulated device, each Triton launch is counted and skipped, and torch then computes the result unseen.
"""

import json
import sys
from types import SimpleNamespace

from torchspectral import _kernels
from torchspectral._kernels import cuda, portable
from torchspectral._kernels.cuda.launch import Launch
from torchspectral._solvers.recurrence import Recurrence, _FusedRecurrence

from .cases import COUNTED, Inputs, loss_of, tensors
from .simulated import COUNTS, SIM


def skip(launch, *first):
    name = launch.kernel.function.fn.__name__
    COUNTS.update(launches=1, terms=name == "_reverse_step")
    if name == "_flatten":  # Its result is used as an index.
        unseen(launch.args[1].zero_)


def unseen(work, *args):
    before, result = COUNTS.copy(), work(*args)
    dict.update(COUNTS, {key: before[key] for key in COUNTS})
    return result


def shadowed(counted, computed):
    return lambda *args: (counted(*args), unseen(computed, *args))[1]


def count(name, kind):
    i = Inputs(kind, SIM)
    COUNTED[name if kind == "64 molecules" else "heat"](i)
    COUNTS.clear()
    unseen(loss_of, tensors(COUNTED[name](i))).backward()
    return dict(COUNTS)


if __name__ == "__main__":
    Launch.start, kernels = skip, SimpleNamespace(**vars(cuda))
    for name, function in vars(portable).items():
        if callable(function) and getattr(cuda, name, function) is not function:
            setattr(kernels, name, function if name == "repeated" else shadowed(getattr(cuda, name), function))
    _FusedRecurrence.reverse = shadowed(_FusedRecurrence.reverse, Recurrence.reverse)
    _kernels.BACKENDS["sim"] = kernels
    print(json.dumps({name: count(name, sys.argv[1]) for name in sys.argv[2:]}))
