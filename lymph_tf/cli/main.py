"""Turns errors into messages and exit codes."""

import io
import logging
import sys
import traceback

from lymph_tf.cli.commands import app
from lymph_tf.cli.printing import plain
from lymph_tf.errors import InputError
from lymph_tf.jobs.faults import explain_os_error

BUG, BAD_INPUT = 1, 2


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(record.getMessage())


def main() -> None:
    """Run the command line."""
    handler, log = logging.StreamHandler(), logging.getLogger("lymph_tf")
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("huggingface_hub").disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a batch job's locale may be plain ASCII
    try:
        app(prog_name="lymph-tf")
    except InputError as error:
        _leave(f"Error: {error}", BAD_INPUT)
    except OSError as error:
        _leave(f"Error: {explain_os_error(error)}", BAD_INPUT)
    except Exception:
        _leave(f"{traceback.format_exc()}\nThis is a bug in lymph-tf. Please report it.", BUG)


def _leave(message: str, code: int) -> None:
    print(plain(message), file=sys.stderr)
    sys.exit(code)
