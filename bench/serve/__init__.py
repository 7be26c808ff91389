"""The sections of serving.py, one module for each kernel. section.py says how to write one."""
