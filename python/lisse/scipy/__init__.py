"""Parts of SciPy's interface."""

from lisse.scipy import special as special
from lisse.scipy import stats as stats
