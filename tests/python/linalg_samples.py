"""Matrices for the tables of linear algebra, and forms of factors that don't depend on a choice of signs."""

import numpy as np
from optable import X

LAPACK = ("float32", "float64", "complex64")


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def Regular(*shape):
    """Well conditioned, and with its large elements off the diagonal, so that rows get swapped."""
    return X(*shape, low=-1, high=1, then=lambda a: a + 4 * np.roll(np.eye(*shape[-2:]), 1, -1))


def Dominant(*shape):
    """Well conditioned, as is either triangle. Its eigenvalues and singular values lie apart."""
    return X(*shape, low=-0.5, high=0.5, then=lambda a: a + np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1) * 2)


def Positive(*shape):
    """Positive definite, with eigenvalues that lie apart."""
    return X(
        *shape, low=-0.5, high=0.5, then=lambda a: (a + adjoint(a)) / 2 + np.diag(np.arange(1.0, shape[-1] + 1)) * 2
    )


def projectors(columns):
    """The projector onto each column, which is the same for any sign or phase of it."""
    return columns[..., :, None, :] * columns.conj()[..., None, :, :]


def hermitian(a):
    return (a + adjoint(a)) / 2


def in_complex(function):
    """The function of a complex matrix as one of its parts, whose derivatives the table checks."""
    return lambda module, re, im, *others: function(module, re + 1j * im, *others)
