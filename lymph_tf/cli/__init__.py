"""The command line: arguments, printing and exit codes."""

from lymph_tf.cli import commands, review_commands

commands.app.add_typer(review_commands.app)
