"""The functions of the library's operations. Their stub is written when the package is built."""

from tilewright import _native
from tilewright._load import functions_of

# Some sizes of scratch are written by hand, since they are asked for before there are operands.
_functions = {
    name: function
    for operation in _native.library
    for name, function in functions_of(operation).items()
    if not hasattr(_native, name)
}
globals().update(_functions)
__all__ = list(_functions)
