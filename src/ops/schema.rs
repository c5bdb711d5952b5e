//! The JSON Schemas, as text and as files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::files;
use crate::check::lint::schema::SchemaKind;
use crate::config::facts::json::to_diffable;

/// One schema, or else both in one object.
pub fn text(chosen: Option<SchemaKind>) -> String {
    let both = || SchemaKind::ALL.into_iter().map(|document| (document.name(), document.schema())).collect();
    to_diffable(&chosen.map_or_else(both, SchemaKind::schema))
}

pub fn write(document: SchemaKind, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(document.file_name());
    files::write(&path, text(Some(document)).as_bytes(), files::PUBLIC).map(|()| path)
}
