"""Stain normalisation and augmentation."""
