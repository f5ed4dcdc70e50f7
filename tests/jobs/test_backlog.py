"""Small tasks travel to their workers in runs, and each still gets its own result."""

from lymph_tf.errors import SlideError
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.process import CrashError, Worker


def test_many_small_tasks_take_few_round_trips(monkeypatch):
    trips, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda *arguments: trips.append(1) or run(*arguments))
    assert Jobs().all(abs, range(-5000, 0), "Test") == list(range(5000, 0, -1))
    assert len(trips) < 100


def test_an_error_or_a_crash_within_a_run_fails_only_its_own_task():
    tasks = [str(number) for number in range(200)]
    tasks[90], tasks[150] = "1 / 0", "__import__('os')._exit(3)"
    results = Jobs(workers=1).map(eval, tasks, "Test")
    assert isinstance(results.pop(150), CrashError) and isinstance(results.pop(90), SlideError)
    assert results == [number for number in range(200) if number not in (90, 150)]
