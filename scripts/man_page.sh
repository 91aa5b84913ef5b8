#!/bin/sh
# Prints the man page, from the program's help and two tables in docs/reference: man_page.sh TRAINER
set -eu
program=$1

# Keeps roff from reading a backslash, a hyphen or a line's first character as its own.
escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\&&/"
}

# Indented lines of --help are a name and what it means; a deeper indent belongs to the line above.
help_to_roff() {
    escape | awk '
        function indent_to(wanted) {
            for (; depth < wanted; depth++) print ".RS"
            for (; depth > wanted; depth--) print ".RE"
        }
        /^usage: / { print ".B " substr($0, 8); paragraph = 1; next }
        /^$/ { paragraph = 1; next }
        /^  trainer / { print ".IP\n" substr($0, 3); paragraph = 1; next }
        /^ / {
            match($0, /^ */)
            indent_to(RLENGTH / 2 - 1)
            line = substr($0, RLENGTH + 1)
            match(line, /^[^ ]+( [A-Za-z|]+  )?/)
            name = substr(line, 1, RLENGTH); help = substr(line, RLENGTH + 1)
            sub(/ +$/, "", name); sub(/^ +/, "", help)
            print ".TP\n.B " name "\n\\&" help
            paragraph = 1
            next
        }
        { indent_to(0); if (paragraph) print ".PP"; paragraph = 0; print }
        END { indent_to(0) }'
}

# table_to_roff PAGE HEADING: the rows of the table that has this first heading. A link becomes its page's path.
table_to_roff() {
    sed -n "/^| $2 |/,/^\$/p" "docs/reference/$1" |
        sed -e '1,2d' -e '/^$/d' -e 's/`//g' -e 's|\[[^]]*\](\([^#)]*\)[^)]*)|docs/reference/\1|g' \
            -e 's|reference/\.\./||g' | escape |
        awk -F ' *[|] *' '{ print ".TP\n.B " $2 "\n\\&" $3 }'
}

commands=$("$program" --help | awk '/^  trainer / { print $2 }')
changed=${SOURCE_DATE_EPOCH:-$(stat -c %Y docs/reference/commands.md)}

cat <<END
.TH TRAINER 1 $(date -u -d "@$changed" +%F) "$("$program" --version)" "User Commands"
.SH NAME
trainer \\- train a neural network from a YAML file
.SH SYNOPSIS
.B trainer
.I COMMAND
[\\fIARGUMENT\\fR]... [\\fIKEY\\fB=\\fIVALUE\\fR]... [\\fIFLAG\\fR]...
.SH DESCRIPTION
.B trainer
trains the model that a config describes, on the CPU or on NVIDIA GPUs.
An argument such as
.B optimizer.lr=1e\\-3
overrides a key of the config.
To start, try
.BR "trainer run quickstart" .
.SH COMMANDS
END
for command in $commands; do
    echo ".SS $command" | escape | sed 's/^\\&//'
    "$program" "$command" --help | help_to_roff
done
echo ".SH CONFIGS"
"$program" help config | help_to_roff
echo ".SH ENVIRONMENT"
table_to_roff environment.md variable
cat <<END
.SH FILES
These lie under the prefix that holds
.IR bin/trainer .
.TP
.I share/trainer/configs
the configs that can be used by name
.TP
.I share/trainer/schema.json
a JSON Schema of configs, for editors
.TP
.I share/doc/trainer
the manual
.SH EXIT STATUS
END
table_to_roff commands.md "exit status"
