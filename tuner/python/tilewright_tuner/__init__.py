"""The tuner's Python side: the engines' Triton kernels, and Ray. Internal, and needs no compiled module."""
