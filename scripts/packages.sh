#!/bin/sh
# Installs the Debian or Ubuntu packages that a job needs and the machine lacks: packages.sh GROUP...
# With INSTALL_PACKAGES=no it only names them. On other systems it does nothing.
# packages.sh --libraries prints those that the program is built against.
set -eu

libraries="libyaml-dev libjansson-dev libarchive-dev libmd-dev libxxhash-dev zlib1g-dev libstb-dev libpcre2-dev"
libraries="$libraries libutf8proc-dev libjpeg-dev libpng-dev libtiff-dev libwebp-dev libexpat1-dev"
if [ "${1:-}" = --libraries ]; then
    echo "$libraries libcurl4-openssl-dev libdnnl-dev"
    exit 0
fi

wanted=
for group in "$@"; do
    case $group in
    build)
        wanted="$wanted gcc libc6-dev binutils $libraries"
        # Any of Debian's three builds of libcurl will do, and they exclude one another.
        ls /usr/include/*/curl/curl.h >/dev/null 2>&1 || wanted="$wanted libcurl4-openssl-dev ca-certificates"
        case ${CC:-} in *clang*) wanted="$wanted clang libomp-dev" ;; esac
        [ -n "${ONEDNN:-}" ] || wanted="$wanted libdnnl-dev"
        ;;
    demo) wanted="$wanted dataset-fashion-mnist" ;;
    test)
        wanted="$wanted g++ libcmocka-dev python3-pytest python3-pytest-xdist python3-numpy python3-yaml python3-pil"
        wanted="$wanted python3-jsonschema openssl mandoc patchelf dpkg-dev"
        ;;
    lint) wanted="$wanted clang-format clang-tidy libomp-dev libcmocka-dev shellcheck python3-venv" ;;
    fuzz) wanted="$wanted clang libclang-rt-dev llvm libomp-dev" ;;
    arm) wanted="$wanted gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user" ;;
    coverage) wanted="$wanted gcovr" ;;
    mpi)
        "${MPICC:-mpicc}" -E -include mpi.h -x c /dev/null >/dev/null 2>&1 || wanted="$wanted libopenmpi-dev openmpi-bin"
        ;;
    cuda | frontend) wanted="$wanted g++ python3-venv" ;;
    peers) wanted="$wanted python3-venv" ;;
    dist) wanted="$wanted patchelf python3-yaml" ;;
    deb) wanted="$wanted patchelf dpkg-dev" ;;
    *)
        echo "packages.sh: unknown group '$group'; expected build, demo, test, lint, fuzz, arm, coverage, mpi, cuda, frontend, peers, dist or deb" >&2
        exit 2
        ;;
    esac
done

command -v dpkg-query >/dev/null || exit 0
missing=
for package in $wanted; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "${INSTALL_PACKAGES:-yes}" = no ]; then
    echo "These packages are not installed:$missing" >&2
    exit 0
fi
as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi
echo "Installing missing packages:$missing"
# A parallel make may ask for two groups at once, and apt refuses to run twice. One stale source need not stop us.
flock "$0" sh -c "$as_root apt-get update -qq;
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends$missing >/dev/null"
