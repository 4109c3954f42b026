#!/usr/bin/env bash
# Stands for git in a container, where the repository's config is a mounted file that git cannot rename over.
# A subcommand that saves config gets a folder of links to the real data, with a plain config beside them.
PATH=${PATH//"${0%/*}:"/}

at=1
while [[ ${!at} == -* ]]; do
    case ${!at} in -C | -c | --git-dir | --work-tree | --namespace) ((at++)) ;; esac
    ((at++))
done
subcommand=${!at}
[[ -e /usr/lib/git-core/git-$subcommand ]] || subcommand=$(git "${@:1:at-1}" config "alias.$subcommand" 2>/dev/null)
case "${subcommand:-${!at}} ${*:at+1} " in
config\ *--show-origin*) exec git "$@" ;;
config\ * | remote\ * | branch\ * | checkout\ * | switch\ *) ;;
submodule\ init\ * | submodule\ sync\ * | submodule\ deinit\ *) ;;
push\ *-u\ * | *\ --set-upstream\ *) ;;
"init  " | "init -q " | "init --quiet ") [[ $at == 1 && -d .git ]] || exec git "$@" ;;
submodule\ *update\ *--init*) "$0" "${@:1:at}" init || exit; exec git "$@" ;;
*) exec git "$@" ;;
esac

real=$(git "${@:1:at-1}" rev-parse --path-format=absolute --git-common-dir 2>/dev/null)
listed=${real//\\/\\134} listed=${listed// /\\040} listed=${listed//$'\t'/\\011} listed=${listed//$'\n'/\\012}
[[ -w $real/config && $(</proc/self/mountinfo) == *" $listed/config "* ]] || exec git "$@"
links=$(mktemp -d /run/cockpit/state/git.XXXXXX) || exec git "$@"
trap 'rm -rf "$links"' EXIT
ln -s "$real"/* "$links" && rm "$links"/{config,HEAD} && cp "$real"/{config,HEAD} "$links" || exit
config=$(<"$links/config") head=$(<"$links/HEAD")

GIT_COMMON_DIR=$links git "$@"
status=$?
[[ $(<"$links/config") == "$config" ]] || cat "$links/config" >"$real/config"
[[ $(<"$links/HEAD") == "$head" ]] || cat "$links/HEAD" >"$real/HEAD"
# Git may have made more there, such as `shallow` or `packed-refs`.
for made in "$links"/*; do [[ -L $made || -e $real/${made##*/} ]] || mv "$made" "$real"; done
exit $status
