"""The parts of decode_step.py."""
