"""One row's trouble fails that row, and trouble with the disk stops the command."""

import errno
import json
import os

import pytest

import lymph_tf
from lymph_tf.errors import InputError, SlideError
from lymph_tf.jobs.faults import explain_os_error, one_row
from lymph_tf.jobs.pool import Jobs

ENTRY = "/data/cache/lymph-tf-features/" + "0" * 32 + "/tiles.npz"


def os_error(number, name):
    return OSError(number, os.strerror(number), name)


def test_any_error_in_a_worker_fails_its_own_row_alone():
    one, bad, three = Jobs(workers=1).map(json.loads, ["1", "{", "3"], "Parsing")
    assert (one, three) == (1, 3)
    assert isinstance(bad, SlideError) and "JSONDecodeError" in str(bad)


def test_an_error_in_work_that_needs_every_result_is_a_bug():
    with pytest.raises(RuntimeError, match="JSONDecodeError"):
        Jobs(workers=1).all(json.loads, ["{"], "Parsing")


@pytest.mark.parametrize(
    "error", [MemoryError(), KeyError("/home/ada/a.svs"), os_error(errno.EIO, "/home/ada/a.svs")]
)
def test_a_rows_message_names_no_folder(error):
    with pytest.raises(SlideError) as caught, one_row():
        raise error
    assert "ada" not in str(caught.value)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (os_error(errno.ENOSPC, ENTRY), "Free some space"),
        (RuntimeError(f"write failed: {os.strerror(errno.ENOSPC)}"), "Free some space"),
        (os_error(errno.EACCES, "/data/cache"), "writable folder"),
        (os_error(errno.ENOENT, ENTRY), "cache was deleted"),
    ],
)
def test_trouble_with_our_own_folders_stops_the_command_with_its_own_remedy(error, remedy):
    with pytest.raises(OSError) as caught, one_row():
        raise error
    message = explain_os_error(caught.value)
    assert remedy in message and ("space" in message) == ("space" in remedy)


@pytest.mark.parametrize("option", ["out", "cache"])
def test_a_dangling_link_is_named(tmp_path, option):
    (tmp_path / "link").symlink_to(tmp_path / "unplugged")
    folders = {"out": tmp_path / "out", option: tmp_path / "link/inside"}
    with pytest.raises(InputError, match=r"link to .*unplugged, which is not there"):
        lymph_tf.tile(tmp_path, **folders)
