"""A module for each kernel, with a function `benchmark`. Those that start with _ are parts that they use."""
