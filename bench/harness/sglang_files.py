"""Loads one of SGLang's kernel files without the engine, as the tuner does."""

from tilewright_tuner.engine_files import find_package, generation, load_module, read_version

__all__ = ["find_package", "generation", "load_module", "read_version"]
