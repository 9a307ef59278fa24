"""The factorisations and solves that the rest of linear algebra is built on. They take stacks of matrices."""

from lisse._core.lax_linalg import *
