from onnxfix.rewrite import Pass

PASS = Pass("cancel-transposes", "", lambda w: None)
