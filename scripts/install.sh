#!/bin/sh
# Lays out or removes an installed tree, from the project's root:
#   install.sh add ROOT TRAINER [PLUG-IN...]
#   install.sh remove ROOT
# The program finds its plug-ins and configs from its own place, so the tree can be moved as a whole.
set -eu
umask 022

action=$1 root=$2
shift 2
manifest=$root/share/trainer/installed-files

# Only what an earlier install wrote, so files that a user has added stay.
remove() {
    [ -f "$manifest" ] || return 0
    while IFS= read -r file; do rm -f "${root:?}/$file"; done <"$manifest"
    rm "$manifest"
    for folder in lib/trainer share/trainer share/doc/trainer; do
        [ ! -d "$root/$folder" ] || find "$root/$folder" -depth -type d -empty -delete
    done
}

# put SOURCE DESTINATION [MODE]
put() {
    echo "$2" >>"$manifest"
    install -D -m "${3:-644}" "$1" "$root/$2"
}

add() {
    program=$1
    shift
    made=$(mktemp -d)
    trap 'rm -rf "$made"' EXIT
    "$program" schema >"$made/schema"
    scripts/man_page.sh "$program" >"$made/man"

    remove
    mkdir -p "${manifest%/*}"
    put "$program" bin/trainer 755
    for plugin in "$@"; do
        [ ! -f "$plugin" ] || put "$plugin" "lib/trainer/${plugin##*/}"
    done
    for config in configs/*.yaml configs/*/*.yaml; do put "$config" "share/trainer/$config"; done
    for page in LICENSE *.md docs/*.* docs/*/* tests/*/README.md scripts/examples/*.*; do
        put "$page" "share/doc/trainer/$page"
    done
    put "$made/schema" share/trainer/schema.json
    put "$made/man" share/man/man1/trainer.1
    put scripts/completion.bash share/bash-completion/completions/trainer
}

case $action in
add) add "$@" ;;
remove)
    [ -f "$manifest" ] || echo "trainer is not installed under ${root:-/}" >&2
    remove
    ;;
*)
    echo "install.sh: expected add or remove, but found '$action'" >&2
    exit 2
    ;;
esac
