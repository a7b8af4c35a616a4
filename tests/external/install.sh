# Installs the Python and npm packages of the tests and linters under
# $TOOLBAY_TEST_CACHE, puts their commands on PATH, and sets TOOLBAY_NODE_MODULES.
# Sourced by tests/external/run and .ci/lint-scripts, with $root set to the checkout.
#
# A folder is named after the hash of what was asked for and is stamped when it
# is complete, so a changed list or an interrupted install is never used.

export TOOLBAY_TEST_CACHE="${TOOLBAY_TEST_CACHE:-$HOME/.cache/toolbay-tests}"
mkdir -p "$TOOLBAY_TEST_CACHE"

missing() {
  echo "error: $1" >&2
  exit 2
}

# install_once FOLDER COMMAND...: runs COMMAND unless FOLDER is already complete.
install_once() {
  local folder=$1
  shift
  [ -e "$folder/.complete" ] && return
  (
    # Two runs at once take turns, where there is a flock.
    if command -v flock >/dev/null; then flock 9; fi
    [ -e "$folder/.complete" ] && exit
    echo "installing into $folder" >&2
    rm -rf "$folder"
    "$@" >&2
    touch "$folder/.complete"
  ) 9>"$folder.lock"
}

checksum() {
  cat "$@" | cksum | cut -d' ' -f1
}

make_venv() {
  python3 -m venv "$1" || missing "Python cannot make a virtual environment: apt-get install python3-venv"
  "$1/bin/pip" install --quiet --no-compile --requirement "$2" --requirement "$3"
}

use_python_packages() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    missing "Python 3.11 or later is needed as python3: apt-get install python3 python3-venv"
  # The plugin's list brings componentize-py too.
  local lists=("$root/tests/external/requirements.txt" "$root/plugins/sql/requirements.txt")
  local folder
  folder="$TOOLBAY_TEST_CACHE/python-$(checksum "${lists[@]}" <(python3 --version))"
  install_once "$folder" make_venv "$folder" "${lists[@]}"
  export PATH="$folder/bin:$PATH"
}

# The MCP conformance suite does not start on anything older than Node.js 22.
use_node() {
  node -e "process.exit(+(parseInt(process.versions.node) < 22))" 2>/dev/null && return
  command -v micromamba >/dev/null ||
    missing "Node.js 22 or later is needed: install it, or install micromamba and this script will"
  local folder="$TOOLBAY_TEST_CACHE/node-22"
  install_once "$folder" micromamba create --yes --quiet --prefix "$folder" --channel conda-forge nodejs=22
  export PATH="$folder/bin:$PATH"
}

make_node_modules() {
  mkdir "$1"
  cp "$2" "$3" "$1"
  (cd "$1" && npm ci --loglevel=error)
}

use_node_packages() {
  command -v npm >/dev/null || missing "npm is needed: it comes with Node.js"
  local lists=("$root/tests/external/package.json" "$root/tests/external/package-lock.json")
  local folder
  folder="$TOOLBAY_TEST_CACHE/npm-$(checksum "${lists[@]}")"
  install_once "$folder" make_node_modules "$folder" "${lists[@]}"
  export TOOLBAY_NODE_MODULES="$folder/node_modules"
  export PATH="$TOOLBAY_NODE_MODULES/.bin:$PATH"
}

use_signing_tools() {
  command -v cosign >/dev/null && command -v oras >/dev/null && return
  command -v micromamba >/dev/null ||
    missing "cosign 3 and oras are needed: install them, or install micromamba and this script will"
  local folder="$TOOLBAY_TEST_CACHE/cosign-3.0.4"
  install_once "$folder" micromamba create --yes --quiet --prefix "$folder" --channel conda-forge cosign=3.0.4 oras=1.2.3
  export PATH="$PATH:$folder/bin"
}

use_python_packages
use_node
use_node_packages
