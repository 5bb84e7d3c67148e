"""Turns an LLVM module into a callable address, keeping the machine code on disk for the next process."""

import contextlib
import hashlib
import os
import threading
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
from llvmlite import ir

from .isa import cpu_and_features

CACHE_VARIABLE = "CIRCLECHECK_KERNEL_CACHE"
_FORMAT = "kernel-v1"
_DIGEST_BYTES = hashlib.sha256().digest_size

_lock = threading.Lock()
_engines: list[llvm.ExecutionEngine] = []  # an engine owns its code, which must outlive every caller


def load(module: ir.Module, isa: str, *names: str, vectorise: bool = False) -> list[int]:
    """The addresses of the functions `names` of `module`, compiled for `isa`; `vectorise` is for scalar loops."""
    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple, (cpu, features), source = llvm.get_process_triple(), cpu_and_features(isa), str(module)
        key = hashlib.sha256("\n".join([llvmlite.__version__, triple, cpu, features, source]).encode())
        path = _cache_folder() / f"{_FORMAT}-{key.hexdigest()[:32]}.bin"
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
        context = llvm.create_context()
        parsed = llvm.parse_assembly(source, context)
        parsed.triple, parsed.data_layout = triple, str(machine.target_data)
        code = _read(path)
        if code is None:
            optimise(parsed, machine, vectorise)
        engine = llvm.create_mcjit_compiler(parsed, machine)
        engine.set_object_cache(lambda _, compiled: _write(path, compiled), lambda _: code)
        engine.finalize_object()
        _engines.append(engine)
        return [engine.get_function_address(name) for name in names]


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, vectorise: bool = False) -> None:
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.slp_vectorization, tuning.loop_unrolling = vectorise, False, False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)


def _cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or Path(__file__).with_name("__pycache__"))


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only folder only costs the next process a compilation
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)
