#!/usr/bin/env bash
# Run the demo as a user has it: installed outside the checkout, without the development tools.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR
"${PYTHON:-python3}" -m venv env
export PATH="$scratch/env/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1

echo "From a wheel"
pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
pip install --quiet --no-compile dist/*.whl
python -c 'from importlib.util import find_spec; assert not find_spec("nbdev") and not find_spec("fastcore")'
anovalit demo --report report.html
test -s report.html

echo "From a git URL, with nowhere to write a cache"
package=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/anovalit
pip uninstall --quiet --yes anovalit
rm -rf "$package"
pip install --quiet --no-compile --no-deps "git+file://${checkout// /%20}"
# Permissions do not stop root. A file in the place of each cache folder stops everyone.
find "$package" -type d -exec touch {}/__pycache__ \;
touch home
HOME="$scratch/home" XDG_CACHE_HOME="$scratch/home/.cache" anovalit demo
