# The main process of a container that runs commands; it speaks as keeper.sh does.
# It runs as another user than the commands, so they can neither signal it nor change what it makes.
cd /run/cockpit || exit

set_up() {
    local mounts
    ln -s "$COCKPIT_WORKSPACE" workspace
    cp "$(type -P strace)" strace && chmod 111 strace
    IFS= read -rN 1000000 mounts </proc/self/mountinfo
    printf ':%s\0' "$mounts" "$([[ -x strace && ! -r strace ]] && echo sealed)"
}

while read -r request; do
    [[ $request == set_up ]] && set_up 2>/dev/null
    printf 'end\0'
done
