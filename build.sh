#!/usr/bin/env bash
# Writes the installable plugin, dist/rooftrace-VERSION.zip, or puts it in the folder given as the argument.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:-$source_dir/dist}"
zip="$(cd "${1:-$source_dir/dist}" && pwd)/rooftrace-$(sed -n 's/^version=//p' "$source_dir/metadata.txt").zip"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top="$stage/rooftrace"

cd "$source_dir"
mkdir -p "$top/backend"
cp -R plugin/. metadata.txt LICENSE resources "$top"
cp -R backend/rooftrace training/rooftrace_training "$top/backend"
cp docs/model-card.md "$top/resources"
find "$top" -name __pycache__ -prune -exec rm -r {} +
requirements() {
  python3 -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']$1, sep='\n')" < pyproject.toml
}
requirements "['dependencies']" > "$top/requirements.txt"
requirements "['optional-dependencies']['teach']" > "$top/requirements-teaching.txt"
# QGIS's Python may have neither pip nor ensurepip. This release of pip still runs on Python 3.9.
python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$top/installer" pip==25.3

rm -f "$zip"
python3 -m zipfile --create "$zip" "$top"
if [ "$(wc -c < "$zip")" -gt 20000000 ]; then
  rm "$zip"
  echo "The plugin would be larger than 20 MB." >&2
  exit 1
fi
echo "$zip"
