"""Nodes, schemas and portable models. Importing this folder does not import onnx."""
