#!/bin/sh
# Packs a Debian package, from the project's root: deb.sh NAME.deb TRAINER [PLUG-IN...]
set -eu
umask 022

package=$1
shift
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/root docs=$stage/root/usr/share/doc/trainer

scripts/install.sh add "$root/usr" "$@"
rm "$root/usr/share/trainer/installed-files" # dpkg keeps its own list
mv "$docs/LICENSE" "$docs/copyright"
gzip -9nc "$docs/CHANGELOG.md" >"$docs/changelog.gz" # where Debian's tools look for it
gzip -9n "$root/usr/share/man/man1/trainer.1"
find "$root/usr/bin" "$root/usr/lib" -type f 2>/dev/null | while IFS= read -r file; do
    patchelf --remove-rpath "$file"
    strip --strip-unneeded "$file"
done

# Only the program's libraries are required: a plug-in loads when it is asked for, and says what it lacks.
mkdir "$stage/debian" "$root/DEBIAN"
touch "$stage/debian/control"
depends=$(cd "$stage" && dpkg-shlibdeps -O root/usr/bin/trainer 2>warnings) || {
    cat "$stage/warnings" >&2
    echo "deb.sh: every library must come from a package; make dist bundles them instead" >&2
    exit 1
}

cat >"$root/DEBIAN/control" <<END
Package: trainer
Version: $("$1" --version | cut -d ' ' -f 2)
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-The trainer authors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates
Suggests: bash-completion, openmpi-bin
Section: science
Priority: optional
Description: neural network trainer that is driven by a YAML file
 trainer is one program that trains a neural network, scores it, predicts with
 it and exports it to ONNX, with no need for Python. A short YAML file names
 the data and the layers, and ready-made ones are included.
 .
 It classifies tables, photos and texts, predicts numbers, forecasts series,
 segments images, detects objects, trains language models, and fine-tunes
 pretrained networks and Transformers. Its memory is fixed before the first
 step, and a run that is paused or killed resumes to the same result.
 .
 It runs on the CPU. Where the package was built with them, plug-ins add NVIDIA
 GPUs and, through MPI, several machines. The GPU plug-in needs NVIDIA's driver,
 CUDA and cuDNN, and has been tested only on a simulator.
END
(cd "$root" && find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package; to install it: sudo apt install $(readlink -f "$package")"
