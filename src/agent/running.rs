//! The llama-servers that run on this host, for `import --running`.

use anyhow::{Result, bail};

pub fn find() -> Result<()> {
    bail!("not built yet")
}
