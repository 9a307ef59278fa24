"""A user's program, run against a pip-installed Lisse by tools/check_install.sh."""

import sys
from pathlib import Path

import lisse

package = Path(lisse.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "_core" / "__init__.pyi").exists()
found = float(lisse.jit(lisse.grad(lambda x: x * x * x))(2.0))
print(f"the slope of x^3 at 2 is {found:g}")
assert found == 12
