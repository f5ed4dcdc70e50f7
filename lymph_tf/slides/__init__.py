"""Pixels in microns: readers, annotations, tile filters and stains."""
