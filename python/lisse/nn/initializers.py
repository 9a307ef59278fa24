"""Initial weights. An initializer is called with a key, a shape and perhaps a dtype."""

from lisse._core.initializers import *
