"""Every use of aiokafka's internals, which is why its version is pinned.

Nothing here modifies aiokafka, so other clients in the process are unaffected. A patch must work
around an upstream bug or gain 20% on a benchmark input. tests/streams/kafka/test_patches.py fails
when the code that a patch depends on changes.
"""
