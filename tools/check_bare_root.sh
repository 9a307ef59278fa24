#!/bin/sh
# Finds what this machine's packages hide, in a new minimal Debian. There it trains a model with a wheel of
# tools/make_wheel.sh, while only Python is installed, and then runs the README's commands on what is committed.
# Needs root, debootstrap and the network. It borrows this machine's certificates and a copy of its ccache.
#
# Usage: tools/check_bare_root.sh WHEEL
set -eu
[ $# -eq 1 ] || { echo "usage: tools/check_bare_root.sh WHEEL" >&2; exit 2; }
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=ca-certificates bookworm "$root" >/dev/null
cp "$1" "$root/root/"
cp /etc/hosts "$root/etc/"
cp /etc/ssl/certs/ca-certificates.crt "$root/root/certificates"
git clone --quiet "$(dirname "$0")/.." "$root/root/lisse"
cache=$(ccache --get-config cache_dir)
[ ! -d "$cache" ] || cp --archive "$cache" "$root/root/ccache"

cat >"$root/root/check" <<'SCRIPT'
export HOME=/root PIP_CERT=/root/certificates CCACHE_DIR=/root/ccache CCACHE_BASEDIR=/root/lisse CCACHE_NOHASHDIR=1
mount -t proc proc /proc
mount -t sysfs -o ro sysfs /sys
cd /root/lisse
apt-get install -y -qq --no-install-recommends python3-venv >/dev/null
python3 -m venv /root/venv
/root/venv/bin/pip install --quiet /root/*.whl
/root/venv/bin/python tests/package/consumer.py
./setup.sh
make
make demo
SCRIPT
# The mounts vanish with their namespace.
env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin unshare --mount chroot "$root" sh -eu /root/check
