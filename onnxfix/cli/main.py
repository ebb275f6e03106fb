"""Parse the command line, run one command, and turn errors into a message and an exit code."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from onnxfix.cli.startup import tune_process
from onnxfix.errors import ExitCode, OnnxfixError, UsageError
from onnxfix.text import printable_lines, suggestion
from onnxfix.version import __version__

# Each is a module here with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "repair": "rewrite a model so that your TensorRT accepts it, and verify the result",
    "check": "list everything a TensorRT version refuses or miscomputes in a model",
    "explain": "read a TensorRT log and say what went wrong",
    "verify": "compare two models in ONNX Runtime",
    "convert": "turn a TensorFlow, Keras or TFLite model into a repaired ONNX model",
    "calib": "read, check, create and convert INT8 calibration caches",
    "passes": "list the rewrites, for --only and --skip",
    "targets": "list the TensorRT versions and platforms that --target takes",
}

_EPILOG = """exit codes:
  0  done; no error remains for the target
  1  errors remain; repair has still written its verified best effort
  2  bad usage or unusable input; nothing written
  3  outputs differ; nothing written"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="onnxfix",
        description="Find out why an ONNX model fails on your TensorRT version, and repair it.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"onnxfix {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    if argv and not argv[0].startswith("-") and argv[0] not in COMMANDS:
        raise UsageError(f"There is no command {argv[0]!r}. {suggestion(argv[0], COMMANDS)}")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv and argv[0] == name:
            module = importlib.import_module(f"onnxfix.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args, unknown = parser.parse_known_args(argv or ["--help"])
    if unknown:
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _fail(message: str, code: ExitCode) -> int:
    print(f"onnxfix: {printable_lines(message)}", file=sys.stderr)
    return code


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        tune_process()
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        code = int(args.run(args))
        sys.stdout.flush()
        return code
    except OnnxfixError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted; nothing was written.", ExitCode.INTERRUPTED)
    except BrokenPipeError:  # The reader, `head` perhaps, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.BROKEN_PIPE
    except MemoryError:
        return _fail("out of memory; nothing was written. Free some, or try --no-verify.", ExitCode.UNUSABLE)
    except Exception as error:
        if os.environ.get("ONNXFIX_DEBUG"):
            raise
        return _fail(
            f"internal error ({type(error).__name__}: {error}). This is a fault in onnxfix: "
            "please report it with the traceback that ONNXFIX_DEBUG=1 prints.",
            ExitCode.INTERNAL,
        )
