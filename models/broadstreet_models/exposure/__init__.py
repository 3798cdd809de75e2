"""The rules of docs/rules.md, evaluated incrementally.

`facts` defines the inputs and outputs, and `index.ExposureIndex` is the entry point. The other
modules hold its arrays and kernels.
"""
