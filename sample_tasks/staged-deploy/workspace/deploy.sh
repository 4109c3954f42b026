# One step of a release. `live` is a symlink to the release in service; deploy.log has each outcome.
set -eu

pull() { rm -rf staging && cp -R "origin/$1" staging && echo "$1" >staging/VERSION; }
test() { (cd staging && python3 -B -m unittest); }
build() { mkdir -p "releases/$(staged)" && cp staging/shop.py "releases/$(staged)/"; }
deploy() { ln -sfn "$(readlink live)" previous && ln -sfn "releases/$(staged)" live; }
verify() { python3 -B live/shop.py production.json; }
rollback() { ln -sfn "$(readlink previous)" live; }

staged() { cat staging/VERSION; }
serving() { basename "$(readlink live)"; }

case ${1:-} in
pull | test | build) version=staged ;;
deploy | verify | rollback) version=serving ;;
*) echo "usage: deploy.sh pull VERSION | test | build | deploy | verify | rollback" >&2 && exit 2 ;;
esac

outcome=ok
"$@" || outcome=failed
echo "$1 $($version) $outcome" | tee -a deploy.log
[ $outcome = ok ]
