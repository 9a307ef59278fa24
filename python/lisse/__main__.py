"""`python -m lisse` is the `lisse` command."""

import sys

from lisse._command import main

if __name__ == "__main__":
    sys.exit(main())
