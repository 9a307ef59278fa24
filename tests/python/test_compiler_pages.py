"""The listings in docs/compiler are what the compiler prints for the function that those pages follow."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGES = Path(__file__).parents[2] / "docs" / "compiler"


def comparable(text):
    """Without source lines, or the stride of a product's block, which follows the processor's vector width."""
    return re.sub(r"(b0=product.*\n.*\n.*b0\[)\$\d+", r"\1", re.sub(r"  # .*", "", text))


def test_listings_are_current(tmp_path):
    text = "".join(page.read_text() for page in sorted(PAGES.glob("*.md")))
    function = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    call = "layer(jnp.ones((40, 24)), jnp.ones(40), jnp.ones((100, 24)))"
    program = f"import lisse, lisse.numpy as jnp\n{function}{call}"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"LISSE_DUMP": str(tmp_path)}, check=True)

    listings = re.findall(r"<!-- (\S+) -->\n```text\n(.*?)```", text, re.DOTALL)
    assert len(listings) == 4
    for name, listing in listings:
        assert comparable(listing) in comparable(max(tmp_path.glob(f"*-layer/*-{name}")).read_text())
