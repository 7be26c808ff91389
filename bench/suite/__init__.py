"""The cases and contenders of speed.py."""
