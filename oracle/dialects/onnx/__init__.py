"""ONNX's operators, loaded when one is first asked for.

An operator's name is its *domain* and its type, as in ``onnx.Conv``. A node's version is the *opset* that
its model imports for that domain, and its record is that of the newest *schema* at or below it. Operands,
options and allowed types come from the schema in ``onnx.defs``; a *definition* adds the reference.

A *QDQ group* is an operator whose operands all come from DequantizeLinear and whose result goes only to
QuantizeLinear. It is held as one node on quantized tensors, since runtimes compute it with one kernel.
"""

import importlib
import pkgutil

from circlecheck.oracle.dialects.onnx.records import newest_records, record_at

__all__ = ["newest_records", "record_at"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
