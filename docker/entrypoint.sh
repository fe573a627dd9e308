#!/bin/sh
# Runs a command so that numba finds the kernels that were compiled into the image.
set -eu

# numba ignores a cache that it cannot write to, and the image's own files may be read-only.
export NUMBA_CACHE_DIR=/tmp/kernels
if ! mkdir -p "$NUMBA_CACHE_DIR"; then
    echo "Error: /tmp is not writable. With --read-only, add --tmpfs /tmp." >&2
    exit 1
fi
cp -R /opt/kernels/. "$NUMBA_CACHE_DIR"

# The cache is keyed by processor. Naming a family makes it hold on machines other than the builder.
family=x86-64-v3
for feature in avx2 bmi1 bmi2 f16c fma abm movbe; do
    grep -qw "$feature" /proc/cpuinfo || family=generic
done
export NUMBA_CPU_NAME="$family" NUMBA_CPU_FEATURES=""

# A restarted container keeps its /tmp.
rm -f "${RULEWOOD_HEALTH_FILE:-}"
exec "$@"
