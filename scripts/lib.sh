# shellcheck shell=bash
# Shared by the scripts in this folder.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/llama-fleet
CROSS_DIR=${CARGO_TARGET_DIR:-$ROOT/target}/cross
# That of CentOS 7, and the oldest that Rust supports. The binary uploads itself to hosts that are older than its builder.
GLIBC=2.17
export ROOT CACHE CROSS_DIR GLIBC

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
conda_package() { # NAME SPEC...
  local prefix=$CACHE/$1 installer
  if [[ ! -f $prefix/complete ]]; then
    installer=$(command -v micromamba mamba conda | head -1) || :
    [[ $installer ]] || return 1
    echo "Installing conda-forge's $2 in $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2 ||
      die "cannot install $2"
    touch "$prefix/complete"
  fi
  echo "$prefix/bin"
}

# Runs cargo-zigbuild for any platform. conda-forge has no standard library for Arm Linux, so that takes `-Zbuild-std`.
cross() {
  local rust zig
  rust=$(conda_package rust-cross rust=1.96.0 "rust-std-$(uname -m)-unknown-linux-gnu=1.96.0" \
    rust-std-aarch64-apple-darwin=1.96.0 rust-src=1.96.0 --no-deps) || die "install micromamba"
  zig=$(python_with cargo-zigbuild==0.24.1 ziglang==0.15.2)
  PATH=$rust:$zig:$PATH CARGO_TARGET_DIR=$CROSS_DIR RUSTC_BOOTSTRAP=1 cargo-zigbuild "$@" --quiet --locked --package llama-fleet
}
