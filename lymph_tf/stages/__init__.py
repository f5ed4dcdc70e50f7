"""The steps that the verbs share. Heavy ones run in workers and are cached by content."""
