"""GPUs and limits. No GPU is used: the driver, the devices and the control groups are stand-ins."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

import lymph_tf
from lymph_tf.jobs import gpus, limits, pool
from lymph_tf.jobs.pool import Jobs

GB = 10**9
# A task for `eval`: its process, its GPU, and when it began and ended.
WHERE = (
    "(lambda os, time: (os.getpid(), os.environ.get('CUDA_VISIBLE_DEVICES'), time.time(), "
    "time.sleep(0.2) or time.time()))(__import__('os'), __import__('time'))"
)


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(gpus, "_DRIVER_FILES", (__file__,))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def two_gpus(driver, monkeypatch):
    monkeypatch.setattr(gpus, "_ask_tensorflow", lambda visible: ("3", "5"))


def assert_each_gpu_has_one_task_at_a_time(results):
    spans = defaultdict(list)
    for _, gpu, *span in results:
        spans[gpu].append(span)
    assert set(spans) == {"3", "5"}
    for own in spans.values():
        assert all(one[1] <= later[0] for one, later in pairwise(sorted(own)))


@pytest.mark.skipif(gpus.may_have_gpu(), reason="this machine has a real driver")
def test_a_driver_without_cuda_is_found_before_any_work(driver, sheet, tmp_path, caplog):
    with pytest.raises(lymph_tf.InputError, match=r"--device gpu.*CUDA libraries"):
        lymph_tf.train(sheet, tmp_path / "run", device="gpu")
    assert not (tmp_path / "run").exists()
    gpus._warn_once.cache_clear()
    assert Jobs().gpus == Jobs().gpus == ()
    assert caplog.text.count("Working on the CPU") == 1


def test_each_gpu_gets_one_process(two_gpus):
    results = Jobs().with_network(GB).map(eval, [WHERE] * 8, "Embedding")
    assert_each_gpu_has_one_task_at_a_time(results)
    assert len({process for process, *_ in results}) == 2
    assert Jobs().map(eval, [WHERE], "Training", alone=True)[0][1] is None
    assert not any(psutil.pid_exists(process) for process, *_ in results)
    assert Jobs(device="cpu").with_network(GB).map(eval, [WHERE], "Embedding")[0][1] == "-1"


def test_dask_threads_share_a_nodes_gpus(two_gpus):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=2, threads_per_worker=2, processes=False, **options) as cluster:
        jobs = Jobs(scheduler=cluster.scheduler_address).with_network(GB)
        assert_each_gpu_has_one_task_at_a_time(jobs.map(eval, [WHERE] * 8, "Embedding"))


def test_only_as_many_workers_start_as_fit(monkeypatch):
    monkeypatch.setattr(pool, "cores", lambda: 16)
    monkeypatch.setattr(pool, "idle_memory", lambda: 0)
    monkeypatch.setattr(pool, "free_memory", lambda: 11 * GB)
    jobs = Jobs(device="cpu")
    assert [jobs.with_network(size * GB).processes for size in (0, 1, 3, 20)] == [8, 8, 3, 1]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step\n",
            {
                "slurm/job/step/memory.max": "max",
                "slurm/job/memory.max": "1000",
                "slurm/job/memory.current": "700",
                "slurm/job/memory.stat": "anon 400\ninactive_file 200\nactive_file 100",
                "slurm/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "700",
                "memory/memory.stat": "total_inactive_file 300\ntotal_active_file 0",
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_control_groups_limits_count(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_cpu_quotas", limits._cpu_quotas.__wrapped__)
    assert (limits.total_memory(), limits.free_memory(), limits.cores()) == (1000, 600, 1)


def test_a_slurm_jobs_memory_counts(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "3")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert limits.free_memory() == 6 * 2**20


def test_no_thread_of_a_worker_waits_on_its_input():
    waiting = (
        "[frame.f_code.co_name for number, frame in __import__('sys')._current_frames().items() "
        "if number != __import__('threading').get_ident() and 'stdin' in frame.f_code.co_names]"
    )
    assert Jobs().map(eval, [waiting], "Looking") == [[]]


def test_a_busy_worker_ends_with_its_parent():
    task = "import os, time; open(os.environ['NOTE'], 'w').write(str(os.getpid())); time.sleep(300)"
    code = f"from lymph_tf.jobs.pool import Jobs; Jobs().map(exec, [{task!r}], 'Waiting')"
    with tempfile.NamedTemporaryFile("r") as note:
        parent = subprocess.Popen(
            [sys.executable, "-c", code], env=os.environ | {"NOTE": note.name}
        )
        while not (text := note.read()):
            assert parent.poll() is None
            time.sleep(0.05)
    worker = psutil.Process(int(text))
    parent.kill()
    with suppress(psutil.NoSuchProcess):
        for _ in range(1200):
            if worker.status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.05)
        else:
            worker.kill()
            pytest.fail("the worker outlived its parent")
    parent.wait()
