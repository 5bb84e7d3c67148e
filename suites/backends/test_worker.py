import os
import pickle
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker, list_backends
from circlecheck.oracle.errors import InputError

ROOT = Path(__file__).parents[2]
PUPPETS = "suites.backends.puppets"
ONE = [Call([np.ones(1)])]


def start(name="Puppet", **settings):
    return Worker(BackendSpec(f"{PUPPETS}:{name}", **settings))


@pytest.fixture(scope="module")
def puppet():
    with start(memory_mb=1024) as worker:
        yield worker


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_model_larger_than_the_socket_arrives_whole_and_leaves_the_next_in_step(puppet):
    for size in 20_000_003, 0, 5:
        text = np.random.default_rng(size).integers(97, 123, size, np.uint8).tobytes()
        assert puppet.run(b"checksum " + text, ONE).outputs == [[zlib.crc32(text)]]


def test_arrays_survive_the_round_trip(puppet):
    arrays = [
        np.array(3.5, np.float32),
        np.zeros((2, 0, 3), np.int64),
        np.array([True, False, True]),
        np.array([1 + 2j], np.complex64),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        np.arange(3, dtype=">f8"),
        np.arange(5_000_000, dtype=np.uint32),
    ]
    (outputs,) = puppet.run(b"echo", [Call(arrays)]).outputs
    for sent, received in zip(arrays, outputs, strict=True):
        assert (received.dtype.name, received.shape) == (sent.dtype.name, sent.shape)
        assert np.array_equal(sent, received)
        assert received.flags.writeable and received.flags.aligned


@pytest.mark.parametrize(
    ("order", "status", "words"),
    [
        (b"segfault", "crash", "killed by SIGSEGV\nlast words"),
        (b"exit", "crash", "exited with status 0"),
        (b"fail", "crash", "KeyError: 'boom' (puppets.py:"),
        (b"refuse", "unsupported", "no such kernel"),
        (b"allocate 2000", "crash", "the cap is 1024 MB"),
        (b"none", "crash", "returned None"),
        (b"bare", "crash", "must return a list"),
        (b"lists", "crash", "output 0 is a value of type list"),
        (b"objects", "crash", "dtype object"),
        (b"dates", "crash", "numeric"),
    ],
)
def test_a_failure_costs_one_case(puppet, order, status, words):
    outcome = puppet.run(order, ONE)
    assert outcome.status == status
    assert words in outcome.message
    assert puppet.run(b"allocate 500", ONE).status == "ok"


def test_a_hang_costs_one_case_and_its_helpers_die(tmp_path):
    with start(timeout=0.7) as worker:
        assert worker.run(f"hang {tmp_path}/pids".encode(), ONE).status == "timeout"
        runner, _, helper, _ = (tmp_path / "pids").read_text().split()
        eventually(lambda: not running(runner) and not running(helper))
        assert worker.run(b"babble", ONE).status == "timeout"
        assert worker.run(b"echo", ONE).status == "ok"


def test_output_of_earlier_cases_stays_out_of_a_message(puppet):
    assert puppet.run(b"chatter", ONE).status == "ok"
    assert "noise" not in puppet.run(b"fail", ONE).message


def test_a_leaking_runner_is_replaced(puppet):
    hoards = [int(puppet.run(b"leak", ONE).outputs[0][0]) for _ in range(100)]
    assert max(hoards) <= 64


def test_outcomes_come_in_the_order_of_submission(puppet):
    for order in b"fail", b"echo", b"segfault", b"refuse":
        puppet.submit(order, ONE)
    assert [puppet.collect().status for _ in range(4)] == ["crash", "ok", "crash", "unsupported"]


def outcomes_of(worker, *orders):
    worker.submit_many([(order, [Call([np.full(1, number)])]) for number, order in enumerate(orders)])
    outcomes = []
    while worker.has_outcomes:
        outcomes.append(worker.collect())
    return outcomes


def test_runs_that_are_sent_together_each_get_their_own_result_and_output(puppet):
    first, refused, failed, last = outcomes_of(puppet, b"echo", b"refuse", b"fail", b"echo")
    assert (first.outputs[0][0].item(), last.outputs[0][0].item()) == (0, 3)
    assert (refused.status, failed.status) == ("unsupported", "crash")
    assert "no such kernel" in refused.message and "no such kernel" not in failed.message


@pytest.mark.parametrize(("order", "status"), [(b"segfault", "crash"), (b"sleep", "timeout")])
def test_a_death_among_several_runs_is_laid_on_the_right_one(order, status):
    with start(timeout=0.7) as worker:
        refused, _, died = outcomes_of(worker, b"refuse", b"echo", order, b"echo")
        assert (refused.status, died.status) == ("unsupported", status)
        assert "no such kernel" not in died.message
        assert [outcome.status for outcome in outcomes_of(worker, b"echo", b"echo")] == ["ok", "ok"]


def test_a_slow_backend_hands_the_rest_of_its_runs_back(puppet):
    assert len(outcomes_of(puppet, b"doze", b"doze")) == 1


def test_the_time_limit_holds_for_each_call():
    with start("SlowCalls", timeout=1) as worker:
        assert len(worker.run(b"doze", ONE * 5).outputs) == 5
        assert worker.run(b"sleep", ONE * 5).status == "timeout"


def test_defaults_of_optional_members(puppet):
    assert (puppet.info.precision, puppet.info.has_load, puppet.info.budgets) == (None, False, {})
    assert puppet.accepts("ADD", "float32")
    assert puppet.run(b"echo", ONE).offloaded is None
    assert puppet.run(b"echo", ONE * 2).status == "unsupported"
    assert puppet.run(b"echo", [Call([], "serve")]).status == "unsupported"


def test_optional_members(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with start("Declaring", options={"name": "npu"}) as worker:
        info = worker.info
        assert (info.name, info.version, info.precision, info.max_jobs) == ("npu", "1.2", "float16", 1)
        assert info.budgets == {"TANH": {"absolute": 1e-3, "relative": 0, "steps": 0}}
        worker.submit(b"", [*ONE, *ONE, Call([np.full(1, 5.0)], "subtract")])
        assert worker.accepts("ADD", "int8") and not worker.accepts("ADD", "float32")
        outcome = worker.collect()
        assert [outputs[0].item() for outputs in outcome.outputs] == [1, 2, -3]
        assert outcome.offloaded is False
    assert (tmp_path / "closed").exists()


def test_starting_does_not_count_against_the_time_limit():
    with start("Slow", timeout=0.8) as worker:
        assert worker.run(b"echo", [Call([np.zeros(1_000_000)])]).status == "ok"


def test_a_module_that_starts_threads_is_imported_again_after_a_crash(tmp_path, monkeypatch):
    (tmp_path / "threaded.py").write_text(
        f"import threading\nfrom {PUPPETS} import Threaded\n"
        "threading.Thread(target=threading.Event().wait, name='service').start()\n"
    )
    monkeypatch.chdir(tmp_path)
    with Worker(BackendSpec("threaded:Threaded")) as worker:
        assert worker.run(b"echo", ONE).status == "ok"
        assert "SIGSEGV" in worker.run(b"segfault", ONE).message
        assert worker.run(b"echo", ONE).status == "ok"


def test_an_entry_point_names_a_backend(tmp_path, monkeypatch):
    package = tmp_path / "acme-3.1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 3.1\n")
    (package / "entry_points.txt").write_text(f"[circlecheck.backends]\nacme-npu = {PUPPETS}:Puppet\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert {row["name"]: row["version"] for row in list_backends()}["acme-npu"] == "3.1"
    with Worker(BackendSpec("acme-npu")) as worker:
        assert worker.info.name == "puppet"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("onnxrunime", "did you mean onnxruntime"),
        ("./mine.py:Mine", "package.module:Class"),
        ("no_such_module:Mine", "No module named 'no_such_module'"),
        (f"{PUPPETS}:Pupet", "it has .*Puppet"),
        (f"{PUPPETS}:Nameless", "give it a name"),
        (f"{PUPPETS}:WrongFormat", "'pytorch'; use 'tflite'"),
        (f"{PUPPETS}:WrongBudget", "budgets must look like"),
        (f"{PUPPETS}:Runless", "method run"),
        (f"{PUPPETS}:NeedsArguments", "'device'"),
        (f"{PUPPETS}:DiesStarting", "SIGABRT: no device"),
    ],
)
def test_a_bad_backend_is_one_line(name, words):
    with pytest.raises(InputError, match=words) as caught, Worker(BackendSpec(name)) as worker:
        worker.run(b"echo", ONE)
    assert "\n" not in str(caught.value)


def test_options_for_a_backend_that_takes_none():
    with pytest.raises(InputError, match="takes no options"), start(options={"a": "b"}) as worker:
        worker.run(b"echo", ONE)


def test_a_missing_runtime_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(InputError, match="not installed: pip install openvino"):
        Worker(BackendSpec("openvino"))


def test_a_spec_is_a_value():
    spec = BackendSpec("litert", {"a": "b"})
    assert {spec} == {pickle.loads(pickle.dumps(spec))}


def test_listing_imports_no_runtime():
    script = (
        "import sys; from circlecheck.backends import list_backends\n"
        "assert all(row['version'] for row in list_backends() if row['name'] in ('litert', 'onnxruntime'))\n"
        "assert not {'onnxruntime', 'ai_edge_litert', 'tensorflow', 'openvino', 'llvmlite'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="needs /proc")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_parent(tmp_path, how):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from circlecheck.backends import *\n"
        "try:\n"
        f"    Worker(BackendSpec('{PUPPETS}:Puppet')).run({f'hang {tmp_path}/pids'.encode()!r}, [Call([])])\n"
        "except KeyboardInterrupt: pass"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stderr=subprocess.PIPE, start_new_session=True
    ) as parent:
        eventually((tmp_path / "pids").exists)
        os.killpg(parent.pid, how)
        assert parent.stderr.read() == b""
    *pids, scratch = (tmp_path / "pids").read_text().split()
    eventually(lambda: not any(map(running, pids)) and not os.path.exists(scratch))
