"""Started by the `tilewright` command, with the Python that has the engine or Ray."""

from tilewright_tuner.server import serve

serve()
