"""The nearest point of a set, by Euclidean distance. A tree counts as one vector of all its leaves."""

from lisse._core.optim_projections import *
