"""Commands that change something beyond this machine, which no review afterwards could take back."""

import re

from cockpit.policy.patterns import Pattern
from cockpit.policy.values import Part, shown

_PUBLISH = """
    git push; git send-email; git send-pack; git lfs push; git subtree push; git svn dcommit; git review
    hg push; svn commit; svn ci; jj git push; git-lfs push
    npm *publish; pnpm *publish; yarn publish; yarn npm publish; bun publish; deno publish; lerna publish
    npm deprecate; npm dist-tag; changeset publish; semantic-release; release-it; vsce publish
    cargo publish; cargo yank; cargo release; gem push; gem yank; twine upload; goreleaser release
    uv publish; poetry publish; hatch publish; pdm publish; flit publish; maturin publish; maturin upload
    mvn* *deploy; gradle* publish*; dotnet nuget push; nuget push; mix hex.publish; dart pub publish
    docker push; docker * --push; podman push; helm push; skopeo copy; hf upload; huggingface-cli upload
    make publish*; make release*; make deploy*; make push*; just publish*; just release*; just deploy*
    npm run publish*; npm run release*; npm run deploy*; pnpm run deploy*; yarn deploy*; mkdocs gh-deploy
    ssh; scp; sftp; rsync *:*; rclone copy; rclone sync; rclone move; rclone delete; rclone purge
    sendmail; mail; ansible-playbook; vercel; netlify deploy; fly* deploy; firebase deploy; wrangler deploy
    serverless deploy; cdk deploy; cdk destroy; pulumi up; pulumi destroy; heroku
"""
_CONTROLLED = "gh glab aws gcloud gsutil az kubectl oc helm terraform tofu doctl"
"""Their verbs say whether they change anything."""
_CHANGES = re.compile(
    r"(?:create|delete|remove|rm|rb|mv|cp|r?sync|put|post|patch|edit|update|upload|merge|close|comment|review"
    r"|apply|destroy|deploy|(?:un)?install|upgrade|roll\w+|scale|drain|exec|set|terminate|stop|start"
    r"|invoke)(?:-.+)?"
)
_SENDS = re.compile(
    r"-[a-zA-Z]*[dFT]|--(?:data|form|json|upload-file|post-|body-).*"
    r"|(?:-X|--request=|--method=)?(?:POST|PUT|PATCH|DELETE)"
)
_LOCAL = re.compile(r"(?:\w+://)?(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?:[:/].*)?|:\d+.*", re.S)
_PATTERNS = [Pattern(text.strip()) for text in re.split(r"[;\n]", _PUBLISH) if text.strip()]


def why_irreversible(part: Part) -> str:
    """Or nothing."""
    if part.steers:
        return f"it changes {shown(part.steers[0])}: {part.steers[1]}"
    if not part.spellings or "--dry-run" in part.spellings[0] or "--help" in part.spellings[0]:
        return ""
    if any(pattern.catches(part) for pattern in _PATTERNS) or any(map(_sends, part.spellings)):
        return (
            f"`{shown(' '.join(part.spellings[0][:3]))}` acts beyond this machine, which cannot be taken back"
        )
    return ""


def _sends(words: tuple[str, ...]) -> bool:
    program, *arguments = words
    if program in _CONTROLLED.split():
        return any(_CHANGES.fullmatch(word.lower()) for word in arguments)
    is_request = program in ("curl", "wget", "http", "xh") and not any(map(_LOCAL.fullmatch, arguments))
    return is_request and any(_SENDS.fullmatch(word) for word in arguments)
