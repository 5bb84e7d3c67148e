import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

distributed = pytest.importorskip("distributed")

OPTIONS = ["--backend", "suites.harness.faulty:IgnoresActivation", "--ops", "MUL,NEG", "--dtypes", "float32"]
OPTIONS += ["--max-ops", "2", "--cases", "600", "--seed", "3", "--json"]


def test_a_cluster_that_loses_a_worker_finds_what_one_process_does(cli, tmp_path):
    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        return subprocess.Popen([*command, "--scheduler-file", "scheduler.json"], stderr=subprocess.DEVNULL)

    processes = [dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    processes += [
        dask("worker", "--nthreads", "1", "--no-nanny", "--local-directory", "scratch") for _ in range(2)
    ]
    try:
        with distributed.Client(scheduler_file="scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        command = [
            sys.executable,
            "-m",
            "circlecheck",
            "fuzz",
            *OPTIONS,
            "--scheduler",
            address,
            "--out",
            "cluster",
        ]
        processes.append(campaign := subprocess.Popen(command, stdout=subprocess.PIPE))
        while not list(Path("cluster").glob("findings/*")) and campaign.poll() is None:
            time.sleep(0.02)
        assert campaign.poll() is None
        processes[1].kill()
        on_cluster = json.loads(campaign.communicate(timeout=300)[0])
    finally:
        for process in processes:
            process.kill()
            process.wait()
    alone = cli("fuzz", *OPTIONS).json
    assert on_cluster["verdicts"] == alone["verdicts"]
    assert [Path(f).name for f in on_cluster["findings"]] == [Path(f).name for f in alone["findings"]]
