"""What goes in comes out, judged by onnx.load."""

import gc
import sys

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxfix.io import checker_error, from_proto, read_model, stored_raw, to_proto, write_model
from tests.helpers import LONG, assert_equivalent, cases, op_types, parse, probes, run
from tests.io.models import FEED, canonical, one_weight, save, weights_everywhere


@pytest.fixture
def rewritten(tmp_path):
    """A model after a trip through a file, the reader, a clone and the writer."""

    def rewrite(model):
        write_model(read_model(save(model, tmp_path / "in.onnx")).clone(), tmp_path / "out.onnx")
        return onnx.load(tmp_path / "out.onnx")

    return rewrite


def notes(model):
    return from_proto(model).meta["source"]


def test_exported_models_come_through_unchanged(tmp_path):
    for case in cases():
        model = read_model(case["path"])
        write_model(model, tmp_path / "out.onnx")

        assert canonical(onnx.load(tmp_path / "out.onnx")) == canonical(onnx.load(case["path"])), case["name"]
        assert (tmp_path / "out.onnx").read_bytes() == to_proto(model).SerializeToString(), case["name"]


def test_probes_come_through_unchanged():
    for probe in probes()[:: 1 if LONG else 10]:
        model = onnx.parser.parse_model(probe["model"])
        assert canonical(to_proto(from_proto(model))) == canonical(model), probe["name"]


def test_weights_come_through_from_every_place_and_are_stored_raw(rewritten):
    model = weights_everywhere()

    result = rewritten(model)

    assert canonical(result) == canonical(model)
    assert all(tensor.HasField("raw_data") and not tensor.float_data for tensor in result.graph.initializer)
    assert_equivalent(model, result, feeds=[FEED])


@pytest.mark.parametrize("count", [0, 1, 5, 20001])
@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"),
        *("complex64", "complex128", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4),
    ],
)
def test_every_type_and_storage_reads_as_onnx_reads_it(tmp_path, dtype, raw, count):
    values = np.random.default_rng(0).integers(0, 7, (count, 1)).astype(dtype)
    model = parse("(float[1] x) => (float[1] y) { y = Relu(x) }")
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, values.shape, values)
    model.graph.initializer.append(tensor)

    for read in (read_model(save(model, tmp_path / "m.onnx")), from_proto(model)):
        weight = read.graph.initializers["w"].const_value
        assert weight.numpy().dtype == values.dtype
        assert np.array_equal(np.asarray(weight), values)
        assert stored_raw(weight) == (raw or not count)
        assert read.meta["source"].typed_storage == ([] if stored_raw(weight) else ["w"])
        assert to_proto(read).graph.initializer[0] == numpy_helper.from_array(values, "w")


def test_strings_come_through(rewritten):
    model = parse("() => (string[2] y) { y = Identity(s) }")
    model.graph.initializer.append(TensorProto(name="s", data_type=8, dims=[2], string_data=[b"a\0", b"\xff"]))

    assert rewritten(model).graph.initializer[0].string_data == [b"a\0", b"\xff"]


def test_computed_tensors_are_written_whatever_their_layout(tmp_path):
    model = from_proto(one_weight())
    arrays = {
        "transposed": np.arange(6000, dtype=np.float32).reshape(2, -1).T,
        "broadcast": np.broadcast_to(np.float16(3), (5000,)),
        "scalar": np.array(True),
        "packed": np.ones(9001, ml_dtypes.int4),
        "bfloat": np.ones(9001, ml_dtypes.bfloat16),
    }
    for name, array in arrays.items():
        tensor = ir.Tensor(array)
        lazy = ir.LazyTensor(lambda tensor=tensor: tensor, tensor.dtype, tensor.shape)
        model.graph.register_initializer(ir.Value(name=name, const_value=lazy))

    write_model(model, tmp_path / "m.onnx")

    for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer[1:]:
        assert np.array_equal(numpy_helper.to_array(tensor), arrays[tensor.name])


def test_metadata_doc_strings_and_unknown_operators_come_through_once(rewritten):
    model = parse(
        '(float[N, 2] x) => (float[N, 2] y) { h = acme.Mystery<a = 1, s = ["p", "q"]>(x, "", w)  y = Plugin_TRT(h) }',
        domains={"acme": 3},
        weights={"w": np.ones(2000, np.float32)},
    )
    model.ir_version, model.model_version, model.domain, model.producer_name = 10, 4, "org.acme", "acme"
    graph = model.graph
    graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.FLOAT, [None, -1]))
    graph.input[0].type.denotation = "IMAGE"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.node[0].attribute[0].doc_string = "an attribute"
    graph.node[0].attribute.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.INTS))
    graph.node[0].attribute.append(helper.make_attribute("tp", graph.input[0].type))
    graph.quantization_annotation.add(tensor_name="h").quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    for index, part in enumerate([model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info]):
        part.doc_string = f"火 {index}"
        part.metadata_props.add(key="z", value=str(index))
        part.metadata_props.add(key="a", value="")
    graph.initializer[0].doc_string = "a weight"
    graph.initializer[0].metadata_props.add(key="k", value="v")
    model.training_info.add().algorithm.CopyFrom(one_weight().graph)
    model.configuration.add(name="pair", num_devices=2)
    graph.node[0].device_configurations.add(configuration_id="pair").sharding_spec.add(tensor_name="x", device=[0, 1])

    assert canonical(rewritten(model)) == canonical(model)


def test_map_and_sequence_types_come_through(rewritten):
    model = parse(
        """(float[N, 2] x, optional(seq(float[3])) o) => (seq(map(int64, float)) y) {
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(x)
        }""",
        opset=16,
        domains={"ai.onnx.ml": 1},
    )

    assert canonical(rewritten(model)) == canonical(model)


def test_text_that_is_not_utf8_comes_through_and_such_names_are_spelled_out(tmp_path):
    model = parse('(float[1] x) => (float[1] y) { hQQ = Op<s = "aQQ", t = ["bQQ"]>(x)  y = Relu(hQQ) }')
    model.doc_string = "cQQ"
    model.metadata_props.add(key="dQQ", value="eQQ")
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString().replace(b"QQ", b"\xbb\xf0"))

    write_model(read_model(tmp_path / "in.onnx"), tmp_path / "out.onnx")

    written = (tmp_path / "out.onnx").read_bytes()
    assert all(bytes([letter]) + b"\xbb\xf0" in written for letter in b"abcde")
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert nodes[0].output == nodes[1].input == ["h\\xbb\\xf0"]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_constants_become_dense(rewritten, indices):
    model = parse("(float[2, 3] x) => (float[2, 3] y) { k = Constant<value_int = 0>()  y = Sum(x, w, k) }")
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse))

    result = rewritten(model)

    assert run(result, {"x": np.zeros((2, 3))})["y"].tolist() == [[0, 14, 0], [0, 0, 18]]
    assert not result.graph.sparse_initializer
    assert notes(model).sparse == ["w", "k"]


def test_the_spelled_out_domain_becomes_the_empty_one(rewritten):
    model = one_weight()
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"

    assert canonical(rewritten(model)) == canonical(one_weight())
    assert notes(model).spelled_domain
    assert not notes(one_weight()).spelled_domain


def test_omitted_inputs_and_outputs_stay_empty_and_nodes_stay_unnamed(rewritten):
    model = parse('(float[6] x, float hi) => (float[2] y) { c = Clip(x, "", hi)  a, y, b = Split(c) }')
    model.graph.node[1].output[0] = model.graph.node[1].output[2] = ""

    assert canonical(rewritten(model)) == canonical(model)


def test_an_attribute_without_a_type_gets_that_of_its_value(rewritten):
    model = parse("(float[2, 3] x) => (float[3, 2] y) { y = Transpose<perm = [1, 0]>(x) }")
    model.graph.node[0].attribute[0].ClearField("type")

    assert rewritten(model).graph.node[0].attribute == [helper.make_attribute("perm", [1, 0])]


def test_a_branch_may_give_an_outer_value_as_its_output(rewritten):
    model = parse(
        """(float[2] x, bool c) => (float[2] y) {
            r = Relu(x)
            y = If(c) <then_branch = yes () => (float[2] r) {}, else_branch = no () => (float[2] x) {}>
        }"""
    )

    result = rewritten(model)

    onnx.checker.check_model(result, full_check=True)
    assert [run(result, {"x": [-1, 2], "c": c})["y"].tolist() for c in (True, False)] == [[0, 2], [-1, 2]]
    assert notes(model).outer_outputs == ["r", "x"]


def test_an_outer_value_that_an_edit_made_a_branchs_output_is_written_with_an_identity():
    model = from_proto(
        parse(
            """(float[1] x, bool c) => (float[1] y) {
                r = Relu(x)
                y = If(c) <then_branch = yes () => (float[1] t) { t = Abs(r) }, else_branch = no () => (float[1] x) {}>
            }"""
        )
    )
    outer = model.graph[0].outputs[0]
    model.graph[1].attributes["then_branch"].value.outputs[0] = outer

    result = to_proto(model)

    onnx.checker.check_model(result, full_check=True)
    assert run(result, {"x": [-1], "c": True})["y"].tolist() == [0]


def test_unsorted_nodes_are_sorted_with_what_their_subgraphs_read(rewritten):
    model = parse(
        """(float[2] x, bool c) => (float[2] y) {
            y = If(c) <then_branch = yes () => (float[2] t) { t = Neg(u)  u = Abs(r) },
                       else_branch = no () => (float[2] e) { e = Neg(x) }>
            r = Relu(x)
        }"""
    )

    result = rewritten(model)

    onnx.checker.check_model(result, full_check=True)
    assert op_types(result) == ["Relu", "If"]
    assert notes(model).unsorted
    assert [node.op_type for node in notes(model).node_order] == ["If", "Relu"]
    assert not notes(result).unsorted


def test_a_long_reversed_chain_needs_no_recursion(tmp_path):
    count = 100_000 if LONG else 3 * sys.getrecursionlimit()
    model = parse(f"(float[1] v0) => (float[1] v{count}) {{}}")
    model.graph.node.extend(helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in reversed(range(count)))

    write_model(read_model(save(model, tmp_path / "in.onnx")), tmp_path / "out.onnx")

    assert checker_error(tmp_path / "out.onnx") is None
    assert gc.isenabled()


def test_a_name_defined_twice_means_its_latest_earlier_definition(rewritten):
    model = parse("(float[1] x) => (float[1] y) { y = Add(x, x)  a = Neg(y)  y = Mul(y, y)  y = Add(y, a) }")
    for node in model.graph.node:
        node.name = "same"

    read, result = from_proto(model), rewritten(model)

    assert [node.outputs[0].name for node in read.graph] == ["y", "a", "y", "y"]
    assert read.meta["source"].duplicate_tensors == ["y", "y"]
    assert {node.name for node in result.graph.node} == {"same"}
    for node in result.graph.node:
        node.name = ""
    assert run(result, {"x": [3]})["y"].tolist() == [30]


def test_of_two_initializers_with_one_name_the_last_counts(rewritten):
    model = parse("(float[1] x) => (float[1] y) { y = Add(x, w) }", weights={"w": np.float32([1])})
    model.graph.initializer.append(numpy_helper.from_array(np.float32([5]), "w"))

    assert run(rewritten(model), {"x": [0]})["y"].tolist() == [5]
    assert notes(model).duplicate_tensors == ["w"]


def test_an_automatic_name_in_a_subgraph_does_not_capture_an_outer_value():
    original = parse(
        """(float[1] val_0, bool c) => (float[1] y) {
            y = If(c) <then_branch = yes () => (float[1] t) { t = Sub(val_0, val_0) },
                       else_branch = no () => (float[1] e) { e = Neg(val_0) }>
        }"""
    )
    model = from_proto(original)
    branch = model.graph[0].attributes["then_branch"].value
    negated = ir.Node("", "Neg", [model.graph.inputs[0]])
    branch.insert_before(branch[0], negated)
    branch[1].replace_input_with(1, negated.outputs[0])
    assert negated.outputs[0].name == "val_0"

    assert run(to_proto(model), {"val_0": [3], "c": True})["y"].tolist() == [6]
    assert negated.outputs[0].name == "val_0"


def test_renaming_in_a_clone_changes_neither_the_original_nor_its_proto():
    proto = one_weight()
    model = from_proto(proto)
    clone = model.clone()

    clone.graph.initializers["w"].name = "renamed"

    assert to_proto(model).graph.initializer[0].name == "w"
    assert to_proto(clone).graph.initializer[0].name == "renamed"
    assert proto == one_weight()


@pytest.mark.parametrize("version", [3, 99])
def test_the_ir_version_is_not_the_writers_to_choose(rewritten, version):
    model = one_weight()
    model.ir_version = version

    assert rewritten(model).ir_version == version
