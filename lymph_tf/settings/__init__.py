"""Recipes: the validated settings of a run, and the registry of backbones."""
