//! Has the linker keep the code that a supervisor runs together, in a release build.
//!
//! The kernel maps a program in runs of 64 KiB. A supervisor runs under a tenth of the code, and left scattered, that
//! part keeps most of the binary resident. A wrong name below costs some memory, and nothing else.

use std::path::PathBuf;
use std::{env, fs, io};

/// What a supervisor has no use for.
const OTHER_CRATES: &str = "aho_corasick annotate_snippets clap_complete clap_mangen crossterm granit_parser indicatif \
                            nvml regex rustls similar sysinfo webpki";
const OTHER_MODULES: &str = "agent cli config facts gguf hub import lint memory plan render rollout solve survey tune";
/// These cannot read the script.
const OTHER_LINKERS: [&str; 3] = ["gold", "mold", "wild"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let chosen_linker = variable("RUSTC_LINKER") + &variable("CARGO_ENCODED_RUSTFLAGS");
    let is_wanted = variable("PROFILE") == "release" && variable("CARGO_CFG_TARGET_OS") == "linux";
    if is_wanted && !OTHER_LINKERS.iter().any(|name| chosen_linker.contains(name)) {
        let path = PathBuf::from(variable("OUT_DIR")).join("order.ld");
        fs::write(&path, script())?;
        println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    }
    Ok(())
}

/// Each function has a section that is named for its symbol. The order of names keeps a module's together.
fn script() -> String {
    // A symbol spells a module one way in its own path, and another in a type's.
    let spellings = |module: &str| [format!("llama_fleet{}{module}", module.len()), format!("llama_fleet..{module}..")];
    let names = OTHER_CRATES.split(' ').map(String::from).chain(OTHER_MODULES.split(' ').flat_map(spellings));
    let others: String = names.map(|name| format!("*(SORT_BY_NAME(.text.*{name}*))\n")).collect();
    format!("SECTIONS {{ .text.ordered : {{\n{others}*(SORT_BY_NAME(.text.*))\n}} }} INSERT AFTER .text;\n")
}
