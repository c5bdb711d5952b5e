//! The ways to show a report, and the rules' own pages.

pub mod fit_table;
pub mod github;
pub mod markdown;
pub mod page;
pub mod sarif;
pub mod text;
