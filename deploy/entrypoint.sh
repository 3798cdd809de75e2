#!/bin/sh
# numba reads compiled kernels only from a writable directory, and the image is read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/kernels/. "$NUMBA_CACHE_DIR"
exec broadstreet "$@"
