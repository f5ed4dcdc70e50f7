"""A trained model: its bundle, pooling rule, thresholds and familiarity."""
