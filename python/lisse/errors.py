"""The errors that Lisse raises. Each also derives from the built-in exceptions that one would expect to catch."""

import builtins


class Error(Exception):
    """The base of Lisse's errors. The message has the values at fault and the line of your code that met them."""


class ValueError(Error, builtins.ValueError):
    """An argument has a value that makes no sense."""


class ShapeError(Error, builtins.TypeError, builtins.ValueError):
    """Shapes or axes don't fit together."""


class InconclusiveDimensionOperation(ShapeError):
    """A comparison of symbolic sizes has no answer that holds for all their values."""


class DTypeError(Error, builtins.TypeError, builtins.ValueError):
    """An operation doesn't take this dtype or this kind of object, or dtypes differ."""


class IndexError(Error, builtins.IndexError):
    """An index is out of range."""


class OverflowError(Error, builtins.OverflowError):
    """A number doesn't fit its dtype."""


class MemoryError(Error, builtins.MemoryError):
    """An allocation is impossible."""


class TreeError(Error, builtins.TypeError, builtins.ValueError):
    """Tree structures differ, or an object isn't a tree."""


class ConcretizationError(Error, builtins.TypeError):
    """The value of a traced array was asked for, as by `if`, `float()` or `numpy.asarray` under `jit` or `vmap`."""


class EscapedTracerError(Error, builtins.TypeError):
    """A traced array was kept, and used after its transform had returned."""


class DonatedError(Error, builtins.RuntimeError, builtins.ValueError):
    """An array was used after it was donated or deleted."""


class FileError(Error, builtins.OSError, builtins.ValueError):
    """A file is missing, damaged or too large."""


class CheckError(Error, builtins.RuntimeError, builtins.ValueError):
    """A `check` or an `error_if` failed."""


class FloatingPointError(Error, builtins.FloatingPointError):
    """`debug_nans` or `debug_infs` found what it watches for."""


class KeyReuseError(Error, builtins.TypeError, builtins.ValueError):
    """`debug_key_reuse` found a key that was used twice."""


class InternalError(Error, builtins.RuntimeError):
    """A defect in Lisse."""


# JAX's names.
ConcretizationTypeError = ConcretizationError
NonConcreteBooleanIndexError = ConcretizationError
TracerArrayConversionError = ConcretizationError
TracerBoolConversionError = ConcretizationError
TracerIntegerConversionError = ConcretizationError
UnexpectedTracerError = EscapedTracerError
