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
cp .python-version "$top/python-version.txt"
cp -R backend/rooftrace training/rooftrace_training "$top/backend"
cp docs/model-card.md "$top/resources"
find "$top" -name __pycache__ -prune -exec rm -r {} +
# QGIS's Python may have neither pip nor ensurepip. This release of pip still runs on Python 3.9. It only downloads, so
# it can do without its launchers for Windows: the plugin repository refuses binaries.
python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$stage" pip==25.3
python3 -m zipfile --extract "$stage"/pip-*.whl "$stage/pip"
find "$stage/pip" -name '*.exe' -delete
mkdir "$top/installer"
python3 -m zipfile --create "$top/installer/$(basename "$stage"/pip-*.whl)" "$stage"/pip/*

rm -f "$zip"
python3 -m zipfile --create "$zip" "$top"
if [ "$(wc -c < "$zip")" -gt 20000000 ]; then
  rm "$zip"
  echo "The plugin would be larger than 20 MB." >&2
  exit 1
fi
echo "$zip"
