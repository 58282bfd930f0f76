"""A fitted model as one ONNX graph, from raw columns to labels. docs/serving.md describes it."""
