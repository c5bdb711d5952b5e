//! The page's files, which are in the binary.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "app.js",
    "ask.js",
    "bars.js",
    "charts.js",
    "fit-map.js",
    "fit.js",
    "fleet.js",
    "format.js",
    "parts.js",
    "route.js",
    "server.js",
    "vendor/lit-html.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
];

/// Its media type and its content.
pub fn find(path: &str) -> Option<(&'static str, &'static [u8])> {
    let (name, bytes) = FILES.iter().find(|(name, _)| *name == if path.is_empty() { "index.html" } else { path })?;
    let kind = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((kind, bytes))
}
