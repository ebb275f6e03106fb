"""What is read from the lines around an error."""

import shlex

import pytest

from onnxfix.targets import resolve_targets
from tests.explain import logs
from tests.explain.logs import STAMP, causes, explain

SCALES = "Assertion failed: scales.is_weights()"
NO_PLUGIN = 'Assertion failed: creator && "Plugin not found"'


def test_the_real_log_of_the_fire_model(shared):
    explanation = explain((shared / "logs" / "fire_model-trt7.0.rtf").read_bytes())

    (error,) = explanation.errors
    assert str(explanation.version) == "7.0"
    assert (error.cause, error.node.index, error.node.name) == ("resize-scales-not-constant", 154, "Upsample__962")
    assert [(warning.cause, warning.harmless) for warning in explanation.warnings] == [("int64-weights", True)]
    assert "no shape profile" in explanation.next_failures[0]
    assert "'input_6:0' (-1, -1, -1, 3)" in explanation.next_failures[0]
    assert explanation.repair_command == (
        "onnxfix repair models/fire_model.onnx -o models/fire_model.fixed.onnx --target 7.0"
    )


@pytest.mark.parametrize(
    ("log", "shown", "targets"),
    [
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v8401] # trtexec", "8.4.1", ("8.4",)),
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v8412] # trtexec", "8.4.12", ("8.4.2",)),
        ("&&&& FAILED TensorRT.trtexec [TensorRT v100300] # trtexec", "10.3.0", ("10.3",)),
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v101303] [b9] # trtexec", "10.13.3", ("10.13",)),
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v9200] # trtexec", "9.2.0", ("8.6", "10.0")),
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v140000] # trtexec", "14.0.0", ()),
        ("[I] TensorRT version: 8.6.1", "8.6.1", ("8.6",)),
        ("[V] Loaded Module: tensorrt | Version: 10.0.1 | Path: []", "10.0.1", ("10.0",)),
        ("**TensorRT Version**: 8.2.5.1", "8.2.5", ("8.2",)),
        ("&&&& RUNNING TensorRT.trtexec # /opt/TensorRT-7.1.3.4/bin/trtexec", "7.1.3", ("7.1",)),
        ("&&&& RUNNING TensorRT.trtexec # trtexec", "6.0-7.2", ("7.0", "7.1", "7.2")),
        ("&&&& RUNNING TensorRT.trtexec # trtexec\n[I] Workspace: 16 MiB", "7.2", ("7.2",)),
        (
            "[I] Workspace: 16 MB\n[I] No importer registered for op: A. Attempting to import as plugin.",
            "7.1",
            ("7.1",),
        ),
        ("[V] [TRT] Plugin creator registration succeeded - ONNXTRT_NAMESPACE::Clip_TRT", "7.0", ("7.0",)),
        ("ERROR: onnxOpCheckers.cpp:7 In function checkPad:", "10.0-11.x, rtx", ("10", "11")),
        ("[TensorRT] ERROR: 4: [a.cpp::b::1] Error Code 4: Internal Error (x)", "8.0", ("8.0",)),
        (f"[W] [TRT] onnx2trt_utils.cpp:220: {logs.INT64_WARNING}", "7.1-7.2", ("7.1", "7.2")),
        ('[E] [TRT] ModelImporter.cpp:726: While parsing node number 1 [Pad -> "y"]:', "8.5", ("8.5",)),
        ("File site-packages/tensorrt_rtx/__init__.py", "rtx", ("rtx",)),
        ("Opset version: 11\nProducer version: 1.8.1\nONNX IR version: 0.0.6", "unknown", ()),
    ],
)
def test_the_version(log, shown, targets):
    version = explain(log).version

    assert (str(version), version.targets) == (shown, targets)
    assert resolve_targets(version.targets)


def test_line_numbers_of_a_rebuilt_parser_and_a_misstated_version_are_not_believed():
    rebuilt = explain(f"[W] [TRT] /src/onnx2trt_utils.cpp:198: {logs.INT64_WARNING}")
    misstated = explain("TensorRT Version: 8.6.1\n&&&& RUNNING TensorRT.trtexec # trtexec")

    assert str(rebuilt.version) == "6.0-8.6"
    assert str(misstated.version) == "6.0-7.2"


def test_the_users_target_stands_in_for_the_version():
    explanation = explain("[8] Assertion failed: inputs.at(1).is_weights()", targets=["jetpack-4.6"])

    assert explanation.repair_command.endswith("--target 8.0")


def test_the_dump_gives_the_nodes_own_name_and_not_an_attributes():
    named = explain(logs.trtexec_7("Resize", SCALES)).errors[0].node
    unnamed = explain(logs.trtexec_7("Resize", SCALES).replace(f'name: "{logs.NAME}"\n', "")).errors[0].node

    assert (named.name, named.output, named.inputs) == (logs.NAME, logs.OUTPUT, ["features", "operand"])
    assert (unnamed.name, unnamed.output) == (None, logs.OUTPUT)


def test_names_in_other_scripts_are_read_from_protobufs_octal():
    log = logs.trtexec_8("Resize", SCALES).replace(logs.NAME, r"\345\215\267 \"a\"")

    assert explain(log).errors[0].node.name == '卷 "a"'


def test_streams_that_mix_inside_the_dump_and_inside_a_line():
    log = f"""{STAMP} [V] [TRT] Searching for inWhile parsing node number 3 [Resize -> "y"]:
ERROR: builtin_op_importers.cpp:9 In function importResize:
{STAMP} [V] [TRT] put: scales
[8] {SCALES}
--- Begin node ---
input: "x"
{STAMP} [E] Failed to parse onnx file
name: "up"
op_type: "Resize"
--- End node ---"""

    (error,) = explain(log).errors

    assert (error.cause, error.node.index, error.node.name) == ("resize-scales-not-constant", 3, "up")


def test_an_exception_is_placed_at_the_last_node_that_a_verbose_log_began():
    log = f"""{STAMP} [V] [TRT] ModelImporter.cpp:103: Parsing node: Conv_0 [Conv]
{STAMP} [V] [TRT] ModelImporter.cpp:179: Conv_0 [Conv] outputs: [3 -> (1, 8)],
{STAMP} [V] [TRT] ModelImporter.cpp:103: Parsing node: lift 1 [Unsqueeze]
terminate called after throwing an instance of 'std::out_of_range'
  what():  Attribute not found: axes
Aborted (core dumped)"""

    (error,) = explain(log).errors

    assert (error.cause, error.node.name, error.node.op) == ("axes-as-input", "lift 1", "Unsqueeze")


def test_a_bad_input_is_named_and_the_line_before_says_which_type():
    log = """Unsupported ONNX data type: UINT8 (2)
ERROR: image tensor:0:188 In function importInput:
[8] Assertion failed: convertDtype(type.elem_type(), &dtype)"""

    (error,) = explain(log).errors

    assert (error.cause, error.graph_input, error.node) == ("uint8", "image tensor:0", None)


def test_a_missing_data_file_wins_over_the_parsers_vaguer_error():
    log = """[TensorRT] ERROR: Failed to open file: net.weights
In node -1 (parseGraph): UNSUPPORTED_NODE: Assertion failed: convertOnnxWeights(initializer, &weights, ctx)"""

    assert causes(log) == ["external-data"]


def test_a_missing_operator_inside_an_if_is_named():
    log = f"{STAMP} [E] [TRT] 3: getPluginCreator could not find plugin: Round version: 1\n"

    (error,) = explain(log + logs.parser_block("[E]", "If", NO_PLUGIN)).errors

    assert (error.node.op, error.missing_op) == ("If", "Round")
    assert "8.2" in error.cure


def test_a_custom_operator_needs_its_library_and_no_repair():
    explanation = explain(logs.trtexec_8("MyNMS_TRT", NO_PLUGIN))

    assert "--plugins" in explanation.errors[0].cure
    assert explanation.repair_command is None


@pytest.mark.parametrize(("shape", "has_it"), [(logs.trtexec_7, False), (logs.trtexec_8, True)])
def test_a_plugin_is_to_be_loaded_only_by_a_version_that_has_it(shape, has_it):
    assert ("initLibNvInferPlugins" in explain(shape("EfficientNMS_TRT", NO_PLUGIN)).errors[0].cure) == has_it


def test_a_plugin_that_was_found_is_harmless_and_goes_into_the_command():
    found = "[I] No importer registered for op: Warp. Attempting to import as plugin.\n"
    created = "[I] Successfully created plugin: Warp\n"

    assert explain(found + created).outcome == "no-error"
    assert explain(found + created + f"[8] {SCALES}").repair_command.endswith("--plugin Warp")
    assert causes(found) == ["missing-operator"]


def test_several_refused_nodes_are_kept_apart_and_in_order():
    log = "\n".join(
        f"In node {index} with name: n{index} and operator: {op} (checkFallback): INVALID_NODE: {NO_PLUGIN}"
        for index, op in [(4, "Col2Im"), (9, "Det"), (12, "Col2Im"), (4, "Col2Im")]
    )

    assert [(error.node.index, error.missing_op) for error in explain(log).errors] == [
        (4, "Col2Im"),
        (9, "Det"),
        (12, "Col2Im"),
    ]


@pytest.mark.parametrize(
    ("message", "layer"),
    [
        ("Conv_3: number of channels in input tensor must not be dynamic", "Conv_3"),
        ("[a.cpp::b::1] Error Code 4: Internal Error (/m/Reshape:0: reshape changes volume)", "/m/Reshape:0"),
        ("kOPT values for profile 0 violate shape constraints: IShuffleLayer R_5: reshaping failed", "R_5"),
        ("(Unnamed Layer* 12) [Shuffle]: reshape changes volume", "(Unnamed Layer* 12) [Shuffle]"),
        ("Error Code 10: Internal Error (Could not find any implementation for node A + PWN(B, C).)", "A + PWN(B, C)"),
        ("Could not find any implementation for node {ForeignNode[a...b]}.", "{ForeignNode[a...b]}"),
        ("IBuilder::build: Error Code 4: API Usage Error (Network must have at least one output)", None),
    ],
)
def test_the_layer_that_the_builder_blames(message, layer):
    assert explain(f"[E] {message}").errors[0].layer == layer


def test_a_log_cut_inside_the_dump_gives_the_node_and_no_guess():
    explanation = explain(logs.trtexec_8("Range", "x").partition("attribute {")[0])

    (error,) = explanation.errors
    assert (explanation.outcome, error.message, error.node.name) == ("unknown-error", "", logs.NAME)


def test_of_several_runs_the_last_that_failed_is_explained():
    passed = "&&&& RUNNING TensorRT.trtexec # t\n&&&& PASSED TensorRT.trtexec # t\n"

    explanation = explain(logs.trtexec_7("Pad", "2D padding") + logs.trtexec_8("Resize", SCALES) + passed)

    assert (explanation.run_number, explanation.run_count, str(explanation.version)) == (2, 3, "8.4.1")
    assert [error.cause for error in explanation.errors] == ["resize-scales-not-constant"]


def test_an_error_of_the_program_counts_only_when_tensorrt_has_none():
    traceback = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'pycuda'\n"

    assert explain(traceback).outcome == "unknown-error"
    assert explain(f"[8] {SCALES}\n{traceback}").outcome == "explained"


def test_overridden_shapes_matter_even_when_trtexec_passes():
    explanation = explain(
        "[W] Dynamic dimensions required for input: x, but no shapes were provided. "
        "Automatically overriding shape to: 1x3x1x1\n[W] Something new\n&&&& PASSED TensorRT.trtexec # t"
    )

    assert explanation.outcome == "no-error"
    assert [(warning.cause, warning.harmless) for warning in explanation.warnings] == [
        ("shapes-overridden", False),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("flags", "input_dims", "expected"),
    [
        ("", "-1, 3", True),
        ("", None, True),
        ("", "1, 3", False),
        ("--optShapes=x:1x3", "-1, 3", False),
        ("--shapes=x:1x3", None, False),
    ],
)
def test_a_missing_profile_is_foreseen_unless_the_inputs_are_fixed(flags, input_dims, expected):
    added = f"[V] Adding network input: x with dtype: float32, dimensions: ({input_dims})\n" if input_dims else ""

    foreseen = explain(added + logs.trtexec_8("Resize", SCALES, flags)).next_failures

    assert any("no shape profile" in text for text in foreseen) == expected


def test_other_troubles_are_foreseen_from_the_command_and_the_opset():
    log = logs.trtexec_7("Resize", SCALES, "--int8 --shapes=x:1").replace("version:    11", "version:    13")

    workspace, int8, opset = explain(log).next_failures

    assert "--workspace" in workspace
    assert "without --calib" in int8
    assert "opset 13" in opset


def test_a_flag_of_another_version_gets_its_new_spelling():
    assert "--memPoolSize=workspace:" in explain("[E] Unknown option: --workspace 4096").errors[0].cure


@pytest.mark.parametrize("path", ["nets/my net.onnx", "$(touch x); `id`.onnx", "it's.onnx"])
def test_the_models_path_stays_one_word_in_the_command(path):
    log = logs.trtexec_7("Resize", SCALES).replace("nets/my net.onnx", path)

    words = shlex.split(explain(log).repair_command)

    assert words == ["onnxfix", "repair", path, "-o", path.replace(".onnx", ".fixed.onnx"), "--target", "7.2"]
