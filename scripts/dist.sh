#!/bin/sh
# Packs a relocatable tarball, from the project's root: dist.sh NAME.tar.gz TRAINER [PLUG-IN...]
set -eu
export LC_ALL=C
umask 022

tarball=$1 program=$2
shift 2
most_bytes=50000000
name=$(basename "$tarball" .tar.gz)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name
libraries=$root/lib/trainer/bundled licences=$root/share/trainer/licences report=$root/share/trainer/report

fail() {
    echo "dist.sh: $*" >&2
    exit 1
}

# Copies the licence of the package that holds a file, and lists the file with its source.
credit() {
    real=$(readlink -f "$1")
    package=$(dpkg-query -S "$real" "${real#/usr}" 2>/dev/null | sed -n '/^diversion/!{s/: .*//p;q;}')
    if [ -n "$package" ]; then
        cp "/usr/share/doc/${package%:*}/copyright" "$licences/${package%:*}.txt"
        origin=$(dpkg-query -W -f '${Package}.txt; source package ${source:Package} ${source:Version}' "$package")
    else
        origin="not from a package"
        echo "dist.sh: no package holds $1; add its licence before passing the tarball on" >&2
    fi
    echo "$2: $origin" >>"$licences/CONTENTS"
}

# A process holds one library of each name, so one that NVIDIA's libraries need too must be the host's: a
# bundled copy would load first and hide a newer one. Every base system has these.
bundle_libraries() {
    ldd "$program" | awk '$2 == "=>" { print $1, $3 }' >"$stage/needed"
    while read -r library path; do
        case $library in
        libc.so.* | libm.so.* | libmvec.so.* | libdl.so.* | librt.so.* | libpthread.so.* | libresolv.so.* | \
            libutil.so.* | libanl.so.* | *ld-linux*) continue ;;
        libstdc++.so.* | libgcc_s.so.* | libz.so.*) continue ;;
        esac
        [ -f "$path" ] || fail "$program needs $library, which is not installed"
        # The CUDA toolkit has a libOpenCL.so.1 of its own, which may come before the system's.
        case $(readlink -f "$path") in
        */cuda*/lib*/* | */cuda*/targets/* | */nvidia/*)
            path=/usr/lib/$(uname -m)-linux-gnu/$library
            [ -f "$path" ] || fail "the only $library here is NVIDIA's, which must not be packed"
            ;;
        esac
        install -m 644 "$path" "$libraries/$library"
        credit "$path" "$library"
        [ -z "$(patchelf --print-rpath "$path")" ] || patchelf --remove-rpath "$libraries/$library"
    done <"$stage/needed"
}

# The newest version of a family of symbols, such as GLIBC, that anything in the tarball asks for.
newest_needed() {
    find "$root/bin" "$root/lib" -type f -exec objdump -p {} + |
        sed -n "s/^    0x.* $1_\([0-9.]*\)$/\1/p" | sort -V | tail -n 1
}

command -v patchelf >/dev/null || fail "patchelf is needed"
scripts/install.sh add "$root" "$program" "$@"
rm "$root/share/trainer/installed-files"
mkdir -p "$libraries" "$licences" "$report"

find "$root/bin" "$root/lib" -type f -exec strip {} +

# An RPATH, unlike a RUNPATH, serves the libraries' own needs too, and comes before LD_LIBRARY_PATH.
patchelf --remove-rpath "$root/bin/trainer"
patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/trainer/bundled" "$root/bin/trainer"
for plugin in "$@"; do
    patchelf --remove-rpath "$root/lib/trainer/$(basename "$plugin")"
done
bundle_libraries

mv "$root"/share/doc/trainer/* "$root/"
rm -r "$root/share/doc"
install scripts/gpu-report.sh "$root/gpu-report"
cp scripts/*.py "$report/"

# The PyTorch side reads configs with PyYAML, which PyTorch does not bring.
pyyaml=/usr/lib/python3/dist-packages/yaml
if [ -d $pyyaml ]; then
    install -D -m 644 -t "$report/yaml" $pyyaml/*.py
    credit $pyyaml/__init__.py PyYAML
fi
[ ! -d /usr/share/common-licenses ] || cp -RL /usr/share/common-licenses "$licences/"

needs="glibc $(newest_needed GLIBC), libstdc++ with GLIBCXX_$(newest_needed GLIBCXX), libgcc_s and zlib"
echo "The host needs $needs." >"$root/REQUIREMENTS"

tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$stage/packed" "$name"
bytes=$(wc -c <"$stage/packed")
[ "$bytes" -lt $most_bytes ] ||
    fail "$name.tar.gz would be $bytes bytes, and must stay under $most_bytes; list fewer GPUs in CUDA_ARCHS"
mv "$stage/packed" "$tarball"
echo "$tarball: $((bytes / 1000000)).$((bytes / 100000 % 10)) MB; the host needs $needs"
