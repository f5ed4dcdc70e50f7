"""The one prediction path: tiles or features in, a result for each case out."""
