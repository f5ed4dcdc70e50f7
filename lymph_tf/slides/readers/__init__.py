"""Opens each file format behind one interface."""
