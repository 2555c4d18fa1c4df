#!/bin/sh
# Installs those of the named Debian packages that are missing, through sudo unless run as root.
set -eu

exec 9<"$0" && flock 9 # parallel make jobs take turns

missing=
for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing with apt-get:$missing" >&2
# The lists of packages are fetched once for all of a build's jobs.
updated=.tools/apt-updated
if [ -z "$(find "$updated" -mmin -10 2>/dev/null)" ]; then
    $sudo apt-get update -qq
    mkdir -p .tools && touch "$updated"
fi
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null 9<&-
