"""The schemas that are written by hand, against ONNX Runtime's own."""

import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema

from circlecheck.oracle.dialects.onnx.records import full_name, record_at
from circlecheck.oracle.dialects.onnx.runtime_schemas import LAST_OPSETS, SIGNATURES, runtime_schema


@pytest.fixture(scope="module")
def theirs():
    schemas = get_all_operator_schema()
    return {(full_name(each.domain, each.name), each.since_version): each for each in schemas}


def ports(parameters):
    return [(each.name, each.option.name, set(each.types)) for each in parameters]


def sharing(labels):
    """For each operand and result, the first one that must have its type."""
    return [labels.index(label) for label in labels]


def attributes(schema, default_of):
    found = {}
    for name, each in schema.attributes.items():
        default = default_of(each)
        value = onnx.helper.get_attribute_value(default) if default.type else None
        found[name] = each.type.name, each.required, value
    return found


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_says_what_onnxruntime_does(name, theirs):
    ours, other = runtime_schema(name), theirs[name, 1]
    assert ports(ours.inputs) == ports(other.inputs)
    assert ports(ours.outputs) == ports(other.outputs)
    assert sharing([each.type_str for each in (*ours.inputs, *ours.outputs)]) == sharing(
        [each.typeStr for each in (*other.inputs, *other.outputs)]
    )
    assert attributes(ours, lambda each: each.default_value) == attributes(
        other, lambda each: onnx.AttributeProto.FromString(each._default_value)
    )


@pytest.mark.parametrize(("name", "last"), LAST_OPSETS.items())
def test_a_dropped_operator_ends_where_onnxruntime_ends_it(name, last, theirs):
    assert theirs[name, last + 1].deprecated
    assert record_at(name, last) and not record_at(name, last + 1)
