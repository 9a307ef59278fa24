"""The `lisse` command, after a line with the process's index and id."""

import os
import sys

import lisse
from lisse._command import main

os.write(1, f"{lisse.process_index()} {os.getpid()}\n".encode())
sys.exit(main())
