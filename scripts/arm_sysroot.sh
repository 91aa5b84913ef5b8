#!/bin/sh
# Unpacks Debian's arm64 builds of the libraries into a new folder: arm_sysroot.sh FOLDER
# apt works on lists of its own, so this needs no root and leaves the machine's packages as they are.
set -eu

mkdir "${1:?expected a folder}"
root=$(realpath "$1")
state=$root/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
echo '#clear APT::Update;' >"$state/config" # its hooks act on the machine's own files

arm_apt() {
    apt-get -qq -c "$state/config" -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status" \
        -o Dir::Cache="$state" "$@"
}

echo "Unpacking the arm64 libraries into $1"
arm_apt update || true # one stale source need not stop us
# shellcheck disable=SC2046 # a word for each package
arm_apt install --download-only --no-install-recommends -y libcmocka-dev $("$(dirname "$0")/packages.sh" --libraries)

# Packages name the same folder in both ways.
mkdir -p "$root/usr/lib"
ln -s usr/lib "$root/lib"
for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
done
rm -r "$state"

# An absolute link would lead out of the folder, to the machine's own files.
find "$root/usr/lib" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
