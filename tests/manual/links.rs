use std::path::Path;

use crate::support::manual::{Page, pages};
use crate::support::repository;

fn links(page: &Page) -> Vec<&str> {
    let targets = page.prose().flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split_once(')'));
    targets.map(|(target, _)| target).filter(|target| !target.starts_with("https://")).collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.prose().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in pages() {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.path.clone().into() } else { Path::new(&page.path).with_file_name(file) };
            assert!(repository().join(&path).exists(), "{}: there is no {link}", page.path);
            let is_there = || anchors(&Page::read(path.to_str().unwrap())).iter().any(|heading| heading == anchor);
            assert!(anchor.is_empty() || is_there(), "{}: there is no heading for {link}", page.path);
        }
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    for page in pages().iter().filter(|page| page.path != readme.path) {
        assert!(links(&readme).contains(&page.path.as_str()), "the README does not list {}", page.path);
    }
}
