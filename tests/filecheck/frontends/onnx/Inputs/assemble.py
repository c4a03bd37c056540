"""Turns a model in ONNX's text syntax into a binary one: `assemble.py IN.onnxtxt OUT.onnx`."""

import sys
from pathlib import Path

import onnx.parser

source, target = map(Path, sys.argv[1:])
target.write_bytes(onnx.parser.parse_model(source.read_text()).SerializeToString())
