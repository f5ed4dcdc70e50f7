"""Pooling, decisions, metrics and statistics, on arrays alone."""
