"""What onnxfix found and did, as plain data and as text. Standard library only."""
