"""Cache keys, atomic writes and output folders."""
