# The first process of a Docker sandbox. It reaps orphans, and ends with Cockpit's end of its stdin.
# A request is a line. An answer is fields that start with a colon, then "end", each closed by a NUL.
# Once set up it uses only builtins, so it works when nothing can fork.
trap '' HUP INT QUIT TERM
LC_ALL=C

field() { printf ':%s\0' "$@"; }

describe() {
    local passwd
    cp -RP "$COCKPIT_SKELETON$COCKPIT_HOME/." "$COCKPIT_HOME"
    cp -RPn "$COCKPIT_SKELETON/tmp/." /tmp
    IFS= read -rN 1000000 passwd </etc/passwd
    field "$BASH" "$(type -P strace)" "$(type -P python3)" "$passwd"
}

list() {
    local folder stat limits word words
    for folder in /proc/[0-9]*; do
        stat= limits= words=
        IFS= read -rN 4096 stat <"$folder/stat"
        IFS= read -rN 4096 limits <"$folder/limits"
        [[ $limits =~ Max\ file\ locks\ +[a-z0-9]+\ +[0-9]+ ]] && limits=$BASH_REMATCH || limits=
        while ((${#words} < 300)) && IFS= read -rd '' -n 300 word; do
            words+="$word "
        done <"$folder/cmdline"
        field "$stat" "$limits" "$words"
    done
}

sockets() {
    local name table
    for name in tcp tcp6; do
        table=
        IFS= read -rN 1000000 table <"/proc/net/$name"
        field "$table"
    done
}

while read -r request arguments; do
    case $request in
    describe) describe ;;
    list) list ;;
    kill) kill -KILL -- $arguments ;;
    sockets) sockets ;;
    esac 2>/dev/null
    printf 'end\0'
done
