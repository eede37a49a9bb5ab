"""Derivatives of `K V = M V Λ`, `Vᵀ M V = I`, where `K = L(w) + diag(shift)` and `M = diag(mass)`.

Λ is diagonal in value, but inside a cluster of tied eigenvalues it is a full matrix to autograd: there the
eigenvectors have no derivative, while the eigenspace and the matrix on it do. With `E = dK V − dM V Λ`,

    dV = V T − G(E),        dΛ = tied ∘ (Vᵀ E) + Λ T − T Λ,        T = −gauge ∘ (Vᵀ dM V).

G applies to column i the resolvent at λ_i without i's own cluster. T keeps V orthonormal. It is triangular
within a cluster, as in Gram–Schmidt, which is how the null vectors are built, so they are differentiated
exactly. Eigenvalues alone need no solve.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from .._graph import Segments
from .._primitive import Primitive, filled, has_overflowed, save
from .._solvers.eigen.problem import EigenProblem
from .._solvers.eigen.spectrum import spectrum_of
from .apply import apply_laplacian, edge_form


def eigen(
    problem: EigenProblem, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    return family_eigen(_Laplacians(problem), weight, shift, mass, init)


def family_eigen(
    family: "Family", weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Λ `(B, k, k)` in float64, V `(n, k)`, and a matrix like Λ that is 1 where two values tie and else 0."""
    return _Eigen.apply(family, weight, shift, mass, init)[:3]


class Family(ABC):
    """Symmetric matrices that take the place of L, and are linear in their weights.

    It keeps the solvers' state. `vmap` solves several problems; a ticket, batched like any tensor, picks one.
    """

    def __init__(self, members: Segments) -> None:
        self.members = members
        self.spectra: list[Any] = []

    @abstractmethod
    def spectrum(self, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> Any:
        """Something with the attributes and the `resolve` of `Spectrum`."""

    @abstractmethod
    def product(self, weight: Tensor, x: Tensor) -> Tensor: ...

    @abstractmethod
    def form(self, y: Tensor, x: Tensor) -> Tensor:
        """The gradient of `yᵀ product(weight, x)` in the weights."""

    def perturb(self, d_weight: Tensor, d_shift: Tensor, d_mass: Tensor, matrix: Tensor, x: Tensor) -> Tensor:
        """`dK x − dM x Λ`."""
        diagonal = _scaled(d_shift, x) - _scaled(d_mass, self.members.combine(x, matrix))
        return self.product(d_weight, x) + diagonal

    def pull_back(self, needs: tuple[bool, ...], y: Tensor, matrix: Tensor, x: Tensor) -> list[Any]:
        """The adjoint of `perturb` at y."""
        return [
            self.form(y, x) if needs[0] else None,
            _row_dots(y, x) if needs[1] else None,
            -_row_dots(y, self.members.combine(x, matrix)) if needs[2] else None,
        ]


class _Laplacians(Family):
    def __init__(self, problem: EigenProblem) -> None:
        super().__init__(problem.topology.members)
        self.problem = problem

    def spectrum(self, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> Any:
        return spectrum_of(self.problem, weight, shift, mass, init)

    def product(self, weight: Tensor, x: Tensor) -> Tensor:
        return apply_laplacian(self.problem.topology, weight, x)

    def form(self, y: Tensor, x: Tensor) -> Tensor:
        return edge_form(self.problem.topology, y, x)


def _scaled(factors: Tensor, x: Tensor) -> Tensor:
    return factors.to(x.dtype)[:, None] * x


def _row_dots(y: Tensor, x: Tensor) -> Tensor:
    return (y * x).sum(1).double()


def _gauge(tied: Tensor) -> Tensor:
    return (tied.triu() + tied.triu(1)) / 2


class _Eigen(Primitive):
    @staticmethod
    def forward(solved: Family, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> tuple:
        spectrum = solved.spectrum(weight, shift, mass, init)
        solved.spectra.append(spectrum)
        tied = (spectrum.labels[:, :, None] == spectrum.labels[:, None, :]).double()
        # The spectrum must not keep an output, whose autograd node keeps the spectrum.
        vectors = vars(spectrum).pop("vectors")
        return (
            spectrum.values.diag_embed(),
            vectors,
            tied,
            torch.tensor(len(solved.spectra) - 1, device="cpu"),
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        ctx.solved = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*output[2:])
        save(ctx, *inputs[1:4], *output)

    @staticmethod
    def backward(ctx: Any, g_matrix: Tensor | None, g_vectors: Tensor | None, *_: None) -> tuple:  # type: ignore[override]
        solved, members, point = ctx.solved, ctx.solved.members, ctx.saved_tensors
        matrix, vectors, tied = point[3:6]
        g_matrix = torch.zeros_like(matrix) if g_matrix is None else g_matrix * tied
        adjoint = members.combine(vectors, g_matrix)
        if g_vectors is not None:
            adjoint = adjoint - _Resolve.apply(solved, *point, g_vectors)
        grads = solved.pull_back(ctx.needs_input_grad[1:], adjoint, matrix, vectors)
        if grads[2] is not None:
            g_turn = matrix.mT @ g_matrix - g_matrix @ matrix.mT
            if g_vectors is not None:
                g_turn = g_turn + members.gram(vectors, g_vectors)
            grads[2] = grads[2] - _row_dots(members.combine(vectors, _gauge(tied) * g_turn), vectors)
        return None, *grads, None

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple:  # type: ignore[override]
        solved, members, point = ctx.solved, ctx.solved.members, ctx.saved_tensors
        matrix, vectors, tied = point[3:6]
        d_weight, d_shift, d_mass = filled(tangents[:3], point[:3])
        change = solved.perturb(d_weight, d_shift, d_mass, matrix, vectors)
        turn = -_gauge(tied) * members.gram(vectors, _scaled(d_mass, vectors))
        d_matrix = tied * members.gram(vectors, change) + matrix @ turn - turn @ matrix
        return (
            d_matrix,
            members.combine(vectors, turn) - _Resolve.apply(solved, *point, change),
            None,
            None,
        )


class _Resolve(Primitive):
    """`Z = G(B)`, differentiated as the solution of `K Z − M Z Λ + M V μ = B`, `tied ∘ (Vᵀ M Z) = 0`.

    There `μ = tied ∘ (Vᵀ B)`. G is symmetric, so it is its own adjoint.
    """

    @staticmethod
    def forward(solved: Family, *args: Tensor) -> Tensor:
        *_, ticket, rhs = args
        return rhs * torch.nan if has_overflowed(rhs) else solved.spectra[int(ticket)].resolve(rhs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.solved = inputs[0]
        save(ctx, *inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        solved, members = ctx.solved, ctx.solved.members
        *point, rhs, z = ctx.saved_tensors
        mass, matrix, vectors, tied = point[2:6]
        y = _Resolve.apply(solved, *point, grad)
        grads = solved.pull_back(ctx.needs_input_grad[1:], -y, matrix, z)
        g_border = -members.combine(y, tied * members.gram(rhs, vectors))
        g_border = g_border - members.combine(z, tied * members.gram(grad, vectors))
        if grads[2] is not None:
            grads[2] = grads[2] + _row_dots(g_border, vectors)
        return None, *grads, tied * members.gram(_scaled(mass, z), y), _scaled(mass, g_border), None, None, y

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor) -> Tensor:  # type: ignore[override]
        solved, members = ctx.solved, ctx.solved.members
        *point, rhs, z = ctx.saved_tensors
        mass, matrix, vectors, tied = point[2:6]
        d_weight, d_shift, d_mass, d_matrix, d_vectors, *_constants, d_rhs = tangents
        d_border = _scaled(d_mass, vectors) + _scaled(mass, d_vectors)
        d_rhs = d_rhs - solved.perturb(d_weight, d_shift, d_mass, matrix, z)
        d_rhs = d_rhs + _scaled(mass, members.combine(z, d_matrix))
        d_rhs = d_rhs - members.combine(d_border, tied * members.gram(vectors, rhs))
        return _Resolve.apply(solved, *point, d_rhs) - members.combine(vectors, tied * members.gram(d_border, z))
