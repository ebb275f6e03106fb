import numpy as np
import pytest

from onnxfix.errors import InputError
from onnxfix.io.graphsurgeon import graph_from_proto, graph_to_proto, is_graph
from tests.helpers import assert_equivalent, opset_of
from tests.io.models import FEED, one_weight, weights_everywhere

gs = pytest.importorskip("onnx_graphsurgeon")


def test_a_model_is_the_same_after_being_a_graph():
    graph = graph_from_proto(weights_everywhere())

    assert is_graph(graph)
    assert not is_graph(one_weight())
    assert_equivalent(weights_everywhere(), graph_to_proto(graph), feeds=[FEED])


def test_exporting_leaves_the_graph_untouched_and_prints_nothing(capsys):
    x, h, y = gs.Variable("x", np.float32, [1]), gs.Variable("h"), gs.Variable("y")
    nodes = [gs.Node("Plugin", "same", inputs=[x], outputs=[h], domain="acme"), gs.Node("Neg", "same", {}, [h], [y])]
    graph = gs.Graph(nodes, [x], [y], opset=12)

    proto = graph_to_proto(graph)

    assert opset_of(proto) == 12
    assert [entry.domain for entry in proto.opset_import] == ["", "acme"]
    assert graph.import_domains is None
    assert capsys.readouterr() == ("", "")


def test_a_graph_that_cannot_be_exported_gets_a_message():
    graph = graph_from_proto(one_weight())
    graph.nodes[0].attrs["odd"] = object()

    with pytest.raises(InputError, match="graphsurgeon cannot export"):
        graph_to_proto(graph)
