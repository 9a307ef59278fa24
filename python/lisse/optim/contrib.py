"""The transformations that Optax keeps in `optax.contrib`."""

from lisse._core.optim_contrib import *
from lisse.optim._base import MuonDimensionNumbers as MuonDimensionNumbers
from lisse.optim._states import MuonState as MuonState
from lisse.optim._states import ReduceLROnPlateauState as ReduceLROnPlateauState
