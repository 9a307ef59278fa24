#!/bin/sh
# Turns a wheel that pip built into one that carries LLVM, OpenBLAS and the other libraries, with their licences.
# It then runs on any Linux whose C library is as recent as this one's. Needs Debian or Ubuntu, and patchelf.
#
# Usage: tools/make_wheel.sh WHEEL FOLDER
set -eu
[ $# -eq 2 ] || { echo "usage: tools/make_wheel.sh WHEEL FOLDER" >&2; exit 2; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/tools"
# Later ones refuse Debian 12's patchelf.
"$scratch/tools/bin/pip" install --quiet 'auditwheel>=6.3,<6.5' wheel
"$scratch/tools/bin/wheel" unpack --dest "$scratch/unpacked" "$1" >/dev/null
contents=$(echo "$scratch"/unpacked/*)

# auditwheel follows only what is linked, and OpenBLAS is loaded by the first factorisation.
openblas=$(PATH=$PATH:/sbin ldconfig --print-cache | sed -n 's/^\slibopenblas64\.so\.0 .* => //p' | head -n 1)
cp --dereference "$openblas" "$contents/lisse/"
# shellcheck disable=SC2016 # the loader expands it
patchelf --add-rpath '$ORIGIN' "$contents/lisse/liblisse.so"

licences=$(echo "$contents"/*.dist-info)/licenses
mkdir -p "$licences"
for library in "$openblas" $(ldd "$openblas" "$contents/lisse/liblisse.so" | sed -n 's/.* => \(.*\) (.*/\1/p'); do
  file=$(readlink -f "$library")
  package=$(dpkg-query --search "*${file#/usr}" | sed -n '1s/:.*//p')
  cp --dereference "/usr/share/doc/$package/copyright" "$licences/$package"
done

"$scratch/tools/bin/wheel" pack --dest-dir "$scratch" "$contents" >/dev/null
"$scratch/tools/bin/auditwheel" repair --wheel-dir "$scratch/repaired" "$scratch"/*.whl

# Debian's LLVM has a search path of its own, which auditwheel leaves, and which misses the copies beside it.
rm -r "$contents"
"$scratch/tools/bin/wheel" unpack --dest "$scratch/unpacked" "$scratch"/repaired/*.whl >/dev/null
# shellcheck disable=SC2016
patchelf --force-rpath --set-rpath '$ORIGIN' "$contents"/lisse.libs/libLLVM*
mkdir -p "$2"
"$scratch/tools/bin/wheel" pack --dest-dir "$2" "$contents"
