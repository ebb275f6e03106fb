import pytest

from onnxfix.errors import UsageError
from onnxfix.targets import newest, resolve_targets, version_ranges
from onnxfix.targets.platforms import PLATFORMS
from onnxfix.targets.versions import describe, names_in, span


def names(*given):
    return [target.name for target in resolve_targets(given)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("7", "7.0 7.1 7.2"),
        ("8", "8.0 8.2 8.4 8.5 8.6"),
        ("6", "6.0"),
        ("8.2.1.8", "8.2"),
        ("TensorRT 8.6.1", "8.6"),
        ("8.4", "8.4"),
        ("8.4.0", "8.4"),
        ("8.4.1.5", "8.4"),
        ("8.4.3.1", "8.4.2"),
        ("8.5", "8.5"),
        ("8.5.1.7", "8.5.1"),
        ("8.5.3", "8.5"),
        ("10.1", "10.1"),
        ("10.10", "10.10"),
        ("v8401", "8.4"),
        ("100300", "10.3"),
        ("RTX", "rtx"),
        ("rtx-1.7", "rtx"),
        ("jetpack-4.6", "8.0"),
        ("JetPack 4.6.4", "8.2"),
        ("jetpack-5", "8.4 8.5"),
        ("jp6.2.1", "10.3"),
        ("l4t-r32.7.1", "8.2"),
        ("deepstream-6.1", "8.2 8.4"),
        ("nvcr.io/nvidia/tensorrt:21.03-py3", "7.2"),
        ("ngc-24.08", "10.3"),
        ("8.2.1-1+cuda10.2", "8.2"),
        ("libnvinfer8_8.6.1.6-1+cuda12.0_amd64.deb", "8.6"),
        ("nv-tensorrt-local-repo-ubuntu2204-10.3.0-cuda-12.5_1.0-1_amd64.deb", "10.3"),
        ("tensorrt-10.3.0.26-1.cuda12.5.x86_64", "10.3"),
        ("tensorrt~=10.3.0", "10.3"),
        ("TensorRT version: 8.6.1", "8.6"),
        ("dustynv/pytorch:2.7-r36.4.0-cu128-24.04", "10.3"),
        ("ii  libnvinfer8   8.5.2-1+cuda11.4   arm64   TensorRT runtime libraries", "8.5"),
        ("10.3.0.30-1+cuda12.5", "10.3"),
        ("libnvinfer10/stable,now 10.3.0.30-1+cuda12.5 arm64 [installed]", "10.3"),
        ("hi  libnvinfer-bin:arm64 8.2.1-1+cuda10.2 arm64", "8.2"),
        ("Version: 5.1.2-b104", "8.5"),
        ("[TensorRT v100300]", "10.3"),
        ("libnvinfer.so.8.5.2", "8.5"),
        ("tensorrt-10.3.0-cp310-none-linux_aarch64.whl", "10.3"),
        ("nvcr.io/nvidia/tensorrt:24.08-py3@sha256:0a1b", "10.3"),
        ("10.7.0.post1", "10.7"),
        ("10.0.0b6", "10.0"),
        ("tensorrt-cu12==10.4.0", "10.4"),
        ("tensorrt_cu12_libs 10.9.0.34", "10.9"),
        ("tensorrt-rtx==1.7.1", "rtx"),
        ("TensorRT-8.6.1.6.Linux.x86_64-gnu.cuda-12.0.tar.gz", "8.6"),
        ("trt8.2", "8.2"),
        ("nvidia-jetpack 4.6.1-b110", "8.2"),
        ("6.0+b106", "8.6"),
        ("l4t-36.5", "10.3"),
        ("R35.4.1", "8.5"),
        ("32.7.1-20220219090344", "8.2"),
        ("# R32 (release), REVISION: 7.1, GCID: 29818004, BOARD: t210ref", "8.2"),
        ("nvcr.io/nvidia/l4t-jetpack:r36.4.0", "10.3"),
        ("nvcr.io/nvidia/l4t-pytorch:r35.2.1-pth2.0-py3", "8.5"),
        ("nvcr.io/nvidia/l4t-tensorrt:r8.5.2.2-devel", "8.5"),
        ("nvcr.io/nvidia/deepstream-l4t:6.2-samples", "8.5"),
        ("nvcr.io/nvidia/tensorrt:24.08-py3-igpu", "10.3"),
        ("nvcr.io/nvidia/tensorrt:25.07-py3", "10.11"),
        ("nvcr.io/nvidia/tritonserver:23.10-py3-sdk", "8.6"),
        ("triton-2.39.0", "8.6"),
        ("DRIVE OS 6.0.6", "8.5"),
        ("driveos-6.0.8.1", "8.6"),
        ("8.2,7.0", "7.0 8.2"),
    ],
)
def test_what_users_know_resolves_to_releases(given, expected):
    assert names(given) == expected.split()


def test_a_family_is_every_minor_release_in_order():
    assert names("10") == names("10.x") == [f"10.{minor}" for minor in range(17)]


def test_the_default_is_every_release_from_7_0_and_the_newest_is_not_rtx():
    targets = resolve_targets([])

    assert version_ranges(target.name for target in targets) == "7.0-11.x, rtx"
    assert newest(targets).name == "11.5"
    assert newest(resolve_targets(["rtx"])).name == "rtx"


def test_every_listed_platform_resolves_to_its_own_row():
    for platform in PLATFORMS:
        assert names(platform.name) == list(platform.tensorrt)


@pytest.mark.parametrize(
    "given",
    [
        "",
        "5.1",
        "8.3",
        "9.2",
        "12",
        "99",
        "jetpack-3.3",
        "jetpak-4.6",
        "20.04",
        "tritonserver:24.04-trtllm-python-py3",
        "\x1b[2J",
    ],
)
def test_an_unknown_target_is_refused_with_a_next_step(given):
    with pytest.raises(UsageError, match=r"onnxfix targets|--target 8\.6") as raised:
        resolve_targets([given])
    assert str(raised.value).isprintable()


def test_spans_and_their_display():
    assert names_in(span("8.2-8.4, 8.5.2")) == ("8.2", "8.4", "8.4.2", "8.5")
    assert describe(span("8.0-8.4.1, 10.3+")) == "8.0-8.4.1, 10.3-11.x, rtx"
    assert version_ranges(names("7", "8.0", "8.2", "10")) == "7.0-8.2, 10.x"
    assert version_ranges(names("7.0", "7.2", "10.12", "10.13")) == "7.0, 7.2, 10.12-10.13"


@pytest.mark.parametrize(("name", "hint"), [("4.6", "write jetpack-4.6"), ("nano", "dpkg -l"), ("jetpak-5", "Did you")])
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(UsageError, match=hint):
        resolve_targets(name)
