"""The sound base, which rounds each operator's reference value to its type, and the hook for faults."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.formats import read_model
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.acceptance import stored_value
from circlecheck.oracle.ops.record import lead_tensor, type_label

FLOAT = "float32"
QUANTIZED = "qint8 quint8 qint16"
EIGHT_BIT = "qint8 quint8"


@dataclass(frozen=True)
class Fault:
    name: str
    kind: str
    ops: frozenset[str]
    #: The types that it affects; all if empty.
    types: frozenset[str]
    #: Takes a `Step`, and gives the first output, a list of all outputs, or `None` where it does not apply.
    kernel: Callable
    #: Whether results keep their own shape. Otherwise they fill the buffer that was planned for them.
    reshapes: bool

    def applies_to(self, node):
        return node.op in self.ops and (not self.types or type_label(lead_tensor(node)) in self.types)


FAULTS: dict[str, Fault] = {}


def fault(ops, types="", *, reshapes=False):
    """Register a faulty kernel. Its module names the kind of fault."""

    def register(kernel):
        name, kind = kernel.__name__, kernel.__module__.rpartition(".")[2]
        FAULTS[name] = Fault(name, kind, frozenset(ops.split()), frozenset(types.split()), kernel, reshapes)
        return kernel

    return register


class Step:
    """One node about to run, as a faulty kernel sees it. `x` holds its operands' stored values."""

    def __init__(self, machine, node, x, faults, original=None):
        self.machine, self.node, self.x, self.options = machine, node, x, node.options
        self._faults, self._original = faults, original or node

    def outputs(self, operands=None, *, tensors=None, results=None, op=None, **options):
        """What the remaining faults and the sound kernel make of the node, with some things changed."""
        x = [(operands or {}).get(index, array) for index, array in enumerate(self.x)]
        inputs = [(tensors or {}).get(index, tensor) for index, tensor in enumerate(self.node.inputs)]
        for index in operands or ():
            data = None if inputs[index].data is None else np.asarray(x[index])
            inputs[index] = replace(inputs[index], shape=np.shape(x[index]), data=data)
        node = replace(self.node, op=op or self.node.op, inputs=inputs, outputs=results or self.node.outputs)
        node.options = {**self.options, **options}
        return Step(self.machine, node, x, self._faults, self._original).execute()

    def run(self, operands=None, **changes):
        return self.outputs(operands, **changes)[0].copy()

    def execute(self):
        for index, each in enumerate(self._faults):
            rest = Step(self.machine, self.node, self.x, self._faults[index + 1 :], self._original)
            try:
                results = each.kernel(rest)
            except NotEvaluable:  # what the fault made of the node is not valid
                continue
            if results is not None:
                results = results if isinstance(results, list) else [results]
                return [_fitted(y, t, each) for y, t in zip(results, self.node.outputs, strict=True)]
        operands = [t and _exact(x, t) for t, x in zip(self.node.inputs, self.x, strict=True)]
        results = Interpreter.evaluate(self.machine, self.node, operands)
        return [stored_value(y, t.dtype) for y, t in zip(results, self.node.outputs, strict=True)]

    def fed_by(self, *ops, operand=0):
        """The step that gave an operand, if it is one of these and an optimiser could fuse it away."""
        tensor = self._original.inputs[operand]
        step = self.machine.producers.get(tensor)
        return step if step and step.node.op in ops and self.machine.uses[tensor] == 1 else None

    def constant(self, operand):
        tensor = self._original.inputs[operand] if operand < len(self.x) else None
        return tensor is not None and tensor.data is not None

    def real(self, operand=0):
        return self.node.inputs[operand].quant.dequantize(self.x[operand])

    def unrounded(self):
        """A quantized result in steps above the stored zero, before rounding and saturation."""

        def plain(tensor):
            return replace(tensor, dtype=DType.FLOAT32, quant=None, data=None, storage=None)

        quantized = [i for i, tensor in enumerate(self.node.inputs) if tensor and tensor.quant]
        sound = Step(self.machine, self.node, self.x, [])
        real = sound.run(
            {i: self.real(i) for i in quantized},
            tensors={i: plain(self.node.inputs[i]) for i in quantized},
            results=[plain(self.node.outputs[0])],
        )
        scale, zero_point = self.node.outputs[0].quant.parameters(real.shape)
        return real / scale + zero_point

    def saturated(self, steps):
        dtype = self.node.outputs[0].dtype
        return np.clip(steps, dtype.min, dtype.max)


def _exact(array, tensor):
    array = np.asarray(array)
    return Interval.of(array, tensor.dtype) if tensor.dtype.is_numeric else Interval(array)


def _fitted(result, tensor, fault):
    array = np.asarray(result).astype(tensor.dtype.numpy)
    planned = tensor.shape is not None and None not in tensor.shape and not fault.reshapes
    return np.resize(array, tensor.shape) if planned and array.shape != tensor.shape else array


class Machine(Interpreter):
    """A loaded model."""

    def __init__(self, model, faults):
        super().__init__()
        self.model, self.faults, self.producers, self.calls = model, faults, {}, 0
        graphs = model.graphs()
        self.nodes = {node for graph in graphs for node in graph.nodes}
        self.uses = Counter(tensor for node in self.nodes for tensor in node.inputs)
        self.uses.update(tensor for graph in graphs for tensor in graph.outputs)

    def evaluate(self, node, operands):
        if node not in self.nodes:  # one reference is using another
            return super().evaluate(node, operands)
        faults = [each for each in self.faults.get(node.op, ()) if each.applies_to(node)]
        step = Step(self, node, [x and x.value for x in operands], faults)
        if faults:
            step.x = [t and stored_value(x, t.dtype) for t, x in zip(node.inputs, operands, strict=True)]
            results = step.execute()
        else:
            results = super().evaluate(node, operands)
            results = [stored_value(y, t.dtype) for y, t in zip(results, node.outputs, strict=True)]
        self.producers.update(dict.fromkeys(node.outputs, step))
        return [_exact(y, tensor) for y, tensor in zip(results, node.outputs, strict=True)]

    def is_result(self, tensor):
        """Whether a tensor is an output of the model and of no other use."""
        return tensor in self.model.graph.outputs and self.uses[tensor] == 1

    def call(self, graph, arrays):
        """A subgraph's outputs."""
        results = self.run_subgraph(graph, [_exact(x, t) for x, t in zip(arrays, graph.inputs, strict=True)])
        return [stored_value(y, t.dtype) for y, t in zip(results, graph.outputs, strict=True)]


class Session:
    def __init__(self, machine):
        self._machine = machine

    def run(self, inputs, signature=None):
        machine = self._machine
        graph = machine.model.entry(signature)
        values = machine.run(graph, inputs)
        machine.calls += 1
        if not all(tensor in values for tensor in graph.outputs):
            raise NotImplementedError("an output's shape is not defined")
        return [np.asarray(stored_value(values[tensor], tensor.dtype)) for tensor in graph.outputs]


class Planted:
    name = "planted"
    format = "tflite"
    version = "1.0"

    def __init__(self, faults=None):
        self._switch_on(FAULTS if faults is None else faults)

    def configure(self, options):
        names = options.get("faults", "+".join(FAULTS))
        self._switch_on([] if names == "none" else names.split("+"))

    def _switch_on(self, names):
        self._faults = defaultdict(list)
        for name in names:
            for op in FAULTS[name].ops:
                self._faults[op].append(FAULTS[name])

    def load(self, model):
        return Session(Machine(read_model(model), self._faults))

    def run(self, model, inputs):
        return self.load(model).run(inputs)
