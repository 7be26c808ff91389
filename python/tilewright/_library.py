"""A function for each of the library's operations. Their stub is written when the package is built."""

from tilewright._native import library

globals().update({operation.name: operation.function() for operation in library})
__all__ = [operation.name for operation in library]
