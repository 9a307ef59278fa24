"""Linear algebra, on a matrix or a stack of them. A result that doesn't exist is NaN or infinite, not an error."""

import typing as _typing

from lisse import _core
from lisse._core import Array as _Array
from lisse._core.linalg import *
from lisse._core.numpy import matmul as matmul
from lisse._core.numpy import matrix_transpose as matrix_transpose
from lisse._core.numpy import outer as outer
from lisse._core.numpy import tensordot as tensordot
from lisse._core.numpy import vecdot as vecdot
from lisse.typing import ArrayLike as _ArrayLike


class EigResult(_typing.NamedTuple):
    """What `eig` gives."""

    eigenvalues: _Array
    eigenvectors: _Array


class EighResult(_typing.NamedTuple):
    """What `eigh` gives."""

    eigenvalues: _Array
    eigenvectors: _Array


class QRResult(_typing.NamedTuple):
    """What `qr` gives."""

    Q: _Array
    R: _Array


class SlogdetResult(_typing.NamedTuple):
    """What `slogdet` gives."""

    sign: _Array
    logabsdet: _Array


class SVDResult(_typing.NamedTuple):
    """What `svd` gives."""

    U: _Array
    S: _Array
    Vh: _Array


def eig(a: _ArrayLike) -> EigResult:
    """The complex eigenvalues of a square matrix, in no order, and its eigenvectors as columns."""
    return EigResult(*_core.linalg._eig(a))


def eigh(a: _ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Without `symmetrize_input`, only the lower triangle is read, or the upper one if `UPLO` is "U".
    """
    return EighResult(*_core.linalg._eigh(a, UPLO, symmetrize_input))


def qr(a: _ArrayLike, mode: str = "reduced") -> _typing.Any:
    """An orthonormal Q and an upper triangular R with a = Q @ R. "complete" makes Q square, and "r" gives R alone."""
    factors = QRResult(*_core.linalg._qr(a, mode))
    return factors.R if mode == "r" else factors


def slogdet(a: _ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude. Every method uses the LU factors."""
    return SlogdetResult(*_core.linalg._slogdet(a))


def svd(
    a: _ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: None = None,
) -> _typing.Any:
    """U, the falling singular values S, and Vh, with a = U @ diag(S) @ Vh; or S alone."""
    result = _core.lax_linalg.svd(
        a, full_matrices=full_matrices, compute_uv=compute_uv, subset_by_index=subset_by_index
    )
    return SVDResult(*result) if compute_uv else result
