# What the runs on other platforms and versions share. Each keeps its set-up in a folder under $REGIONC_CI_CACHE,
# which is safe to delete.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=$(realpath -m "${REGIONC_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/regionc-ci}")
folder=$cache/$(basename "$0")
mkdir -p "$folder"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
export UV_CACHE_DIR=$cache/downloads

# The tests of ops and executors. A path among a script's arguments takes their place.
# Emitted C and CUDA are left out, as they need the platform's compilers.
ops_and_executors=(-o "testpaths=tests/ops tests/codegen tests/runtime tests/host/test_processors.py tests/host/test_float_modes.py"
  --ignore tests/codegen/test_c.py --ignore tests/runtime/cuda)

# once FUNCTION: call it, unless it has succeeded before as it is now written.
once() {
  if [ "$(cat "$folder/$1.done" 2>/dev/null)" != "$(declare -f "$1")" ]; then
    rm -f "$folder/$1.done"
    "$1"
    declare -f "$1" >"$folder/$1.done"
  fi
}

install_uv() {
  python3 -m pip install --quiet --upgrade --target "$folder/uv" uv
}

# Unlike pip, uv reads the dependencies' environment markers for the platform that it installs for.
uv() {
  once install_uv
  "$folder/uv/bin/uv" --quiet "$@"
}

# install_packages OPTION...: the dependencies of the package and of its tests.
install_packages() {
  uv pip install --only-binary :all: --requirements pyproject.toml --extra test "$@"
}
