"""Cuts a slide into tiles, and records where each lies."""
