"""Parts of SciPy's interface."""

from lisse import _tracebacks
from lisse.scipy import integrate as integrate
from lisse.scipy import linalg as linalg
from lisse.scipy import ndimage as ndimage
from lisse.scipy import signal as signal
from lisse.scipy import sparse as sparse
from lisse.scipy import special as special
from lisse.scipy import stats as stats

_tracebacks.wrap_public_functions(__name__)
