"""Scores predictions against labels, and audits the scores."""
