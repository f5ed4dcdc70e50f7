"""Decides from its pixels whether a tile is usable."""
