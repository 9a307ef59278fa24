#!/bin/sh
# Runs a command as a job on two pretend hosts: network namespaces with their own names, joined by one virtual cable.
# Nothing else can be reached from them, and they are removed afterwards. It needs root, and iproute2.
#
#   tools/two_hosts.sh COMMAND...   one process on each; PROCESSES=4 puts two on each
#   tools/two_hosts.sh              checks that GPT training there follows the losses of one process
set -eu
self=$(realpath "$0")
root=$(dirname "$(dirname "$self")")
subnet=10.213.0

# What mpirun calls in place of ssh.
if [ "${1:-}" = --on ]; then
  host=$TWO_HOSTS_NAME-${2##*.}
  shift 2
  exec ip netns exec "$host" unshare --uts sh -c "hostname $host && $*"
fi

export TWO_HOSTS_NAME="lisse-$$"
one=$TWO_HOSTS_NAME-1 two=$TWO_HOSTS_NAME-2
trap 'ip netns delete "$one"; ip netns delete "$two"' EXIT
trap 'exit 130' INT TERM
ip netns add "$one"
ip netns add "$two"
ip -n "$one" link add cable type veth peer name cable netns "$two"
for number in 1 2; do
  ip -n "$TWO_HOSTS_NAME-$number" address add "$subnet.$number/24" dev cable
  ip -n "$TWO_HOSTS_NAME-$number" link set cable up
  ip -n "$TWO_HOSTS_NAME-$number" link set lo up
done

on_both() {
  processes=${PROCESSES:-2}
  each=$(((processes + 1) / 2))
  ip netns exec "$one" mpirun --allow-run-as-root --bind-to none -n "$processes" \
    --host "$subnet.1:$each,$subnet.2:$each" --mca plm_rsh_agent "$self --on" --mca plm_rsh_no_tree_spawn 1 \
    --mca oob_tcp_if_include cable --mca btl_tcp_if_include cable "$@"
  echo "$(ip netns exec "$one" cat /sys/class/net/cable/statistics/tx_bytes) bytes went from the first to the second" >&2
}

if [ $# -gt 0 ]; then
  on_both "$@"
  exit
fi

python=${PYTHON:-$root/.venv/bin/python}
export PYTHONPATH="$root/tests/python${PYTHONPATH:+:$PYTHONPATH}"
program=$root/tests/python/job_programs/training.py
alone=$("$python" "$program")
together=$(on_both "$python" "$program")
"$python" - "$alone" "$together" <<'PYTHON'
import json, math, sys

alone, together = map(json.loads, sys.argv[1:])
for strategy in alone:
    expected, losses = alone[strategy]["losses"], together[strategy]["losses"]
    print(f"{strategy}: {losses}, and alone {expected}")
    assert all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(losses, expected, strict=True))
PYTHON
