# shellcheck shell=bash
# Bash completion for trainer. Commands, flags, keys and configs come from the program, so none is listed here.

# Every config key with its sections, as in optimizer.lr=
_trainer_keys() {
    "$1" help config | awk '
        /^Config keys/ { listing = 1 }
        /^Keys of data/ { path[0] = "data." }
        /^Types of data/ { of_types = 1 }
        /^Layers/ { exit }
        listing && /^ / {
            match($0, /^ */)
            depth = RLENGTH / 2 - of_types
            if (depth > 0) {
                print path[depth - 1] $1 "="
                path[depth] = path[depth - 1] $1 "."
            }
        }'
}

_trainer_commands() {
    "$1" --help | awk '/^  trainer / { print $2 }'
}

# What can follow `trainer help config`: the sections, top keys, types of data and layers, and dotted keys.
_trainer_topics() {
    echo layers
    "$1" help config | awk '/^  [^ ]/ { print $1 }'
    _trainer_keys "$1" | tr -d =
}

_trainer() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=$2 previous=$3 help words
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        words="$(_trainer_commands "$program") help --help --version"
    elif [[ ${COMP_WORDS[1]} == help ]]; then
        if ((COMP_CWORD == 2)); then
            words="$(_trainer_commands "$program") config"
        elif [[ ${COMP_WORDS[2]} == config ]]; then
            words=$(_trainer_topics "$program")
        fi
    elif [[ $previous == = || ${COMP_WORDS[COMP_CWORD]} == = ]]; then
        return # a key's value, which bash completes as a path
    else
        help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null) || return
        if [[ $previous == --* && $help == *"  $previous "[!\ ]* ]]; then
            words=$(sed -n "s/^  $previous \([a-z|]*\) .*/\1/p" <<<"$help" | tr '|' ' ')
        elif [[ $word == -* ]]; then
            words="$(awk '/^  --/ { print $1 }' <<<"$help") --help"
        elif ((COMP_CWORD == 2)); then
            [[ ${help%%$'\n'*} != *CONFIG* ]] || words=$("$program" configs 2>/dev/null | awk '{ print $1 }')
        elif [[ -n $word ]]; then
            words=$(_trainer_keys "$program")
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
    # Bash falls back to paths only where nothing else fits, so they are added where both do.
    if ((${#COMPREPLY[@]} && COMP_CWORD > 1)) && [[ $word != -* && $previous != --* && ${COMP_WORDS[1]} != help ]]; then
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
    fi
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _trainer trainer
