import json
import os
import resource
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import psutil
import pytest
from helpers import COMMAND, cli, flags

import lymph_tf
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.process import CrashError

KILLS = int(os.environ.get("LYMPH_TF_KILLS", 1))  # for each verb


def contents(folder):
    def read(path):
        if path.suffix != ".h5":
            return path.read_bytes()
        with h5py.File(path) as file:
            return [file[name][:].tobytes() for name in ("features", "coords")]

    files = (path for path in folder.rglob("*") if path.is_file() and ".lymph-tf" not in path.parts)
    return {path.relative_to(folder): read(path) for path in files}


def start(*arguments):
    return psutil.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs, these tests among them, inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("verb", ["tile", "embed", "predict"])
def test_kills_each_followed_by_the_same_command(verb, sheet, small, vote_run, tmp_path):
    arguments = [vote_run.model, sheet] if verb == "predict" else [sheet, *flags(small)]

    def command(name):
        return [verb, *arguments, "-o", tmp_path / name, "--cache", tmp_path / f"cache-{name}"]

    began = time.monotonic()
    assert cli(*command("calm")).returncode == 0
    seconds, calm = time.monotonic() - began, contents(tmp_path / "calm")
    for number, share in enumerate(np.random.default_rng(len(verb)).uniform(0.2, 0.95, KILLS)):
        process = start(*command(str(number)))
        time.sleep(share * seconds)
        process.poll() is None and process.kill()
        process.communicate()
        again = cli(*command(str(number)))
        assert again.returncode == 0, again.stderr
        assert contents(tmp_path / str(number)) == calm
        assert not list(tmp_path.glob(f"cache-{number}/*/.part-*/"))


def test_a_training_killed_between_epochs_resumes_to_the_very_same_run(sheet, small, tmp_path):
    settings = flags(small | {"train.epochs": 8, "train.batch_size": 16})

    def command(name):
        where = ["-o", tmp_path / name, "--cache", tmp_path / f"cache-{name}"]
        return ["train", sheet, "--recipe", "fl-resnet", *settings, *where]

    def checkpoints():
        return list(tmp_path.glob("cache-killed/*fits/*/checkpoint.npz"))

    def results(name):
        # A .keras file holds the time at which it was saved, so the export stands for it.
        wanted = ("model/encoder.bin", "model/head.bin", "cases.csv", "tiles.parquet")
        return {file: (tmp_path / name / file).read_bytes() for file in wanted}

    def history(name):
        epochs = json.loads((tmp_path / name / "metrics.json").read_text())["history"]["fold 0"]
        return [value for epoch in epochs for value in epoch.values()]

    assert cli(*command("calm")).returncode == 0
    process = start(*command("killed"))
    while not checkpoints() and process.poll() is None:
        time.sleep(0.005)
    for each in (*process.children(recursive=True), process):
        each.kill()
    process.communicate()
    with np.load(checkpoints()[0]) as saved:
        assert 0 < len(json.loads(str(saved["history"]))) < 8
    assert cli(*command("killed")).returncode == 0
    assert results("killed") == results("calm")
    assert history("killed") == pytest.approx(history("calm"), abs=1e-5)
    assert contents(tmp_path / "killed").keys() == contents(tmp_path / "calm").keys()


def test_ctrl_c_stops_the_workers_too(sheet, small, tmp_path):
    process = start(
        "train",
        sheet,
        "--recipe",
        "fl-resnet",
        *flags(small | {"train.epochs": 9999}),
        "-o",
        tmp_path / "run",
    )
    next(line for line in process.stderr if line.startswith("Training"))
    workers = process.children()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130
    assert workers and not psutil.wait_procs(workers, 30)[1] and not contents(tmp_path / "run")


def test_a_full_disk_gives_a_clear_error_and_leaves_nothing_half_written(new, small, tmp_path):
    command = ["tile", new, *flags(small), "-o", tmp_path / "out", "--cache", tmp_path / "cache"]
    done = cli(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2)
    )
    assert (
        done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr
    )
    assert not contents(tmp_path / "out") and not contents(tmp_path / "cache")
    assert cli(*command).returncode == 0


def test_two_processes_share_a_cache(sheet, small, tmp_path):
    both = [
        start(
            "embed",
            sheet,
            *flags(small),
            "-o",
            tmp_path / n,
            "--cache",
            tmp_path / "c",
            "--workers",
            n,
        )
        for n in "12"
    ]
    assert [process.communicate() and process.returncode for process in both] == [0, 0]
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_slide_shared_among_processes_gives_the_same_shard(new, small, tmp_path, monkeypatch):
    monkeypatch.setattr("lymph_tf.extraction.sharding._WORTH_SHARING", 0)
    for workers in (1, 2):
        chosen = small | {"tile.stain": "reinhard", "tile.min_nuclei": 5}
        lymph_tf.tile(
            new,
            tmp_path / str(workers),
            set=chosen,
            cache=tmp_path / f"c{workers}",
            workers=workers,
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_task_that_crashes_its_process_fails_alone():
    results = Jobs().map(eval, ["1", "__import__('os').abort()", "3"], "Crashing")
    assert results[::2] == [1, 3] and isinstance(results[1], CrashError)


def test_dask_loses_no_case_with_a_worker_and_gets_no_cached_work(vote_run, sheet, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as cluster,
        Client(cluster) as client,
    ):
        dask_worker = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
        ]
        dask_worker += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        workers = [subprocess.Popen(dask_worker, env=os.environ) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            common = [
                "predict",
                vote_run.model,
                sheet,
                "--cache",
                tmp_path / "c",
                "--scheduler",
                cluster.scheduler_address,
            ]
            process = start(*common, "-o", tmp_path / "dask")
            while not any(tmp_path.glob("c/*features/[0-9a-f]*")) and process.poll() is None:
                time.sleep(0.005)
            workers[0].kill()
            assert process.communicate(timeout=300) and process.returncode == 0
            again = cli(*common, "-o", tmp_path / "again")
            assert again.returncode == 0 and "Embedding" not in again.stderr
        finally:
            for worker in workers:
                worker.kill()
    lymph_tf.predict(vote_run.model, sheet, tmp_path / "local", cache=tmp_path / "other")
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")
