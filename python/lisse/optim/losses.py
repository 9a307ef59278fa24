"""Losses. They give a value for each example or element, so take their mean."""

from lisse._core.optim_losses import *
