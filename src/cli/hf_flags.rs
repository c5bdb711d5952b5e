//! llama-server's `-hf` and `-hff`, so that what a model's page says to type works in `fit` and `inspect` too.

use std::ffi::OsString;

use crate::llama::on_hub;

#[derive(clap::Args)]
pub struct HfFlags {
    /// A model on the Hub, as llama-server names it; also `-hf`
    #[arg(long, value_name = "OWNER/REPO[:QUANT]")]
    hf_repo: Option<String>,
    /// A file in that repository; also `-hff`
    #[arg(long, value_name = "FILE", requires = "hf_repo")]
    hf_file: Option<String>,
}

impl HfFlags {
    pub fn name(&self) -> Option<String> {
        Some(on_hub(self.hf_repo.as_ref()?, self.hf_file.as_deref()))
    }

    /// As llama-server's arguments.
    pub fn words(&self) -> Vec<String> {
        let given = [("-hf", &self.hf_repo), ("-hff", &self.hf_file)].into_iter();
        given.filter_map(|(flag, value)| Some([flag.into(), value.clone()?])).flatten().collect()
    }
}

/// Spells them long, since clap would read `-hf` as `-h -f` and print the help.
pub fn respelled(words: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut is_ours = true;
    words.map(move |word| {
        is_ours &= word != "--";
        match word.to_str().filter(|_| is_ours) {
            Some("-hf" | "-hfr") => "--hf-repo".into(),
            Some("-hff") => "--hf-file".into(),
            _ => word,
        }
    })
}
