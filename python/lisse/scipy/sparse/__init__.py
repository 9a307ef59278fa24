"""Algorithms for matrices that are known only by their products."""

from lisse.scipy.sparse import linalg as linalg
