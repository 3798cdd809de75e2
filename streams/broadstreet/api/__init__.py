"""The Python API, which `import broadstreet` exports and the commands call. See docs/python.md."""
