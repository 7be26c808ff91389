"""The least time in which an H100 could do some work. It is computed, not measured."""

LAUNCH_MICROSECONDS = 1.7  # Of a launch that does nothing but wait for one load.
BYTES_PER_MICROSECOND = 3.0e6
# The data sheet's dense rates for the tensor cores.
OPERATIONS_PER_MICROSECOND_16_BIT = 989e6
OPERATIONS_PER_MICROSECOND_8_BIT = 1979e6


def memory_floor(bytes_moved: int) -> float:
    return LAUNCH_MICROSECONDS + bytes_moved / BYTES_PER_MICROSECOND


def arithmetic_floor(operations: float, per_microsecond: float) -> float:
    return LAUNCH_MICROSECONDS + operations / per_microsecond
