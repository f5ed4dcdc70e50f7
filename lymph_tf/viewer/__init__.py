"""The review workbench: a local server that shows a batch's slides and records verdicts."""
