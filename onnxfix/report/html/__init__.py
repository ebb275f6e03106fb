"""The report of a repair as one self-contained web page, without scripts."""

from onnxfix.report.html.page import render

__all__ = ["render"]
