# Installs Python and npm packages under $TOOLBAY_TEST_CACHE. Sourced by
# tests/external/run and .ci/lint-scripts.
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
  "$1/bin/pip" install --quiet --no-compile --requirement "$2"
}

# use_python_packages REQUIREMENTS: puts a virtual environment that holds them first on PATH.
use_python_packages() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    missing "Python 3.11 or later is needed as python3: apt-get install python3 python3-venv"
  local folder
  folder="$TOOLBAY_TEST_CACHE/python-$(checksum "$1" <(python3 --version))"
  install_once "$folder" make_venv "$folder" "$1"
  export PATH="$folder/bin:$PATH"
}

# use_node MAJOR: makes sure that `node` is at least that version.
use_node() {
  node -e "process.exit(+(parseInt(process.versions.node) < $1))" 2>/dev/null && return
  command -v micromamba >/dev/null ||
    missing "Node.js $1 or later is needed: install it, or install micromamba and this script will"
  local folder="$TOOLBAY_TEST_CACHE/node-$1"
  install_once "$folder" micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "nodejs=$1"
  export PATH="$folder/bin:$PATH"
}

make_node_modules() {
  mkdir "$1"
  cp "$2/package.json" "$2/package-lock.json" "$1"
  (cd "$1" && npm ci --loglevel=error)
}

# use_node_packages PROJECT: installs what PROJECT/package-lock.json lists, puts
# its commands on PATH, and sets TOOLBAY_NODE_MODULES.
use_node_packages() {
  command -v npm >/dev/null || missing "npm is needed: it comes with Node.js"
  local folder
  folder="$TOOLBAY_TEST_CACHE/npm-$(checksum "$1/package.json" "$1/package-lock.json")"
  install_once "$folder" make_node_modules "$folder" "$1"
  export TOOLBAY_NODE_MODULES="$folder/node_modules"
  export PATH="$TOOLBAY_NODE_MODULES/.bin:$PATH"
}
