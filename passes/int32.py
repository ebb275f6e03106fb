from onnxfix.rewrite import Pass

PASS = INTERFACE = Pass("narrow-int64", "", lambda w: None)


def remaining(workspace):
    return []
