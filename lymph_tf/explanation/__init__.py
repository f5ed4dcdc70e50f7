"""Saliency maps and nuclear morphometry of the tiles that weigh most."""
