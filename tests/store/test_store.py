import pytest

from lymph_tf import InputError, cache
from lymph_tf.store.atomic import building, writing
from lymph_tf.store.cache import Cache
from lymph_tf.store.names import case_file_name, unique_file_names
from lymph_tf.store.output import Output


def publish(folder, key, names, overwrite=False):
    output = Output(folder, "verb", ["a.csv", "report"], overwrite)
    if not output.finished(key):
        with output.staging() as staged:
            for name in names:
                (staged / name).parent.mkdir(exist_ok=True)
                (staged / name).write_text(key)
            output.publish(staged, key)


@pytest.mark.parametrize("guard", [writing, building])
def test_a_failed_write_leaves_nothing(tmp_path, guard):
    with pytest.raises(OSError, match="full"), guard(tmp_path / "target") as partial:
        partial.touch()
        raise OSError("full")
    assert not list(tmp_path.iterdir())


def test_finished_results_are_replaced_only_when_asked_and_others_files_never(tmp_path):
    publish(tmp_path, "one", ["a.csv", "report/old.html"])
    (tmp_path / "report/mine.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        publish(tmp_path, "two", ["a.csv"])
    with pytest.raises(InputError, match="did not write"):
        publish(tmp_path, "two", ["report/mine.txt"], overwrite=True)
    publish(tmp_path, "two", ["a.csv"], overwrite=True)
    assert [
        path.read_text() for path in (tmp_path / "a.csv", *(tmp_path / "report").iterdir())
    ] == ["two", "mine"]


def test_names_cannot_steer_a_path_or_clash():
    assert "/" not in case_file_name("../../x") and case_file_name("a/b") != case_file_name("a_b")
    assert len({name.lower() for name in unique_file_names(["a b", "a_b", "A_B", "c"])}) == 4


def test_clearing_the_cache_spares_the_users_files(tmp_path):
    (tmp_path / "features").mkdir()
    with writing(Cache.at(tmp_path).entry("features", "key")) as partial:
        partial.write_bytes(bytes(100))
    assert [stage[1:] for stage in cache(clear=True, cache=tmp_path)] == [(1, 100)]
    assert [path.name for path in tmp_path.iterdir()] == ["features"]


@pytest.mark.parametrize("name", ["a.csv", "report/a.html"])
def test_a_changed_file_is_kept_even_when_overwriting(tmp_path, name):
    publish(tmp_path, "one", ["a.csv", "report/a.html"])
    for number in (1, 2):
        (tmp_path / name).write_text(f"edit {number}")
        publish(tmp_path, f"run {number}", ["a.csv", "report/a.html"], overwrite=True)
    kept = sorted(path for path in (tmp_path / "kept").rglob("*") if path.is_file())
    assert [path.read_text() for path in kept] == ["edit 1", "edit 2"]
    assert (tmp_path / name).read_text() == "run 2"
