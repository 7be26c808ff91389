"""The block FP8 matmul benchmark: its cases and its contenders."""
