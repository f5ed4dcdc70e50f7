"""Sheets, cases and splits."""
