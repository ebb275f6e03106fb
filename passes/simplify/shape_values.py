def share_shapes(workspace):
    pass
