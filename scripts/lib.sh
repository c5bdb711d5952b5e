# shellcheck shell=bash
# Shared by the scripts in this folder.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/llama-fleet
export ROOT CACHE

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "$(basename "$0")" "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# Tests run in parallel, and must not install the same thing twice at once.
lock_cache() {
  mkdir -p "$CACHE"
  exec 9>"$CACHE/$1.lock"
  if have flock; then flock 9; fi
}

# Prints the bin folder of a virtual environment that has exactly these packages.
python_with() {
  local env
  env=$CACHE/python-$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -f $env/complete ]]; then
    have python3 || die "install Python 3.10 or later"
    python3 -m venv --clear "$env" >&2 || die "install Python's venv module (on Debian, python3-venv)"
    "$env/bin/pip" install --quiet "$@" >&2 || die "cannot install $*"
    touch "$env/complete"
  fi
  echo "$env/bin"
}

# Prints the bin folder of a conda-forge package, installing it in the cache under NAME if need be.
conda_package() { # NAME SPEC
  local prefix=$CACHE/$1 installer
  if [[ ! -f $prefix/complete ]]; then
    installer=$(command -v micromamba mamba conda | head -1) || :
    [[ $installer ]] || return 1
    echo "Installing conda-forge's $2 in $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2" >&2 ||
      die "cannot install $2"
    touch "$prefix/complete"
  fi
  echo "$prefix/bin"
}
