//! The manual's walk-through, typed on a host line by line.

use crate::scene::{eventually, scene};
use crate::support::manual::{Page, WALKTHROUGH};
use crate::support::run::FLEET;

/// A line without what differs from one machine or run to the next: figures, bars and spacing.
fn gist(line: &str) -> String {
    let is_word =
        |word: &&str| word.contains(char::is_alphabetic) && !word.contains(|letter: char| letter.is_ascii_digit());
    line.split_whitespace().filter(is_word).filter(|word| !["MiB", "GiB"].contains(word)).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_step_prints_what_the_page_shows() {
    let scene = scene!(&["den"], "user");
    let page = Page::read(WALKTHROUGH);
    let script = page.blocks().find(|block| block.text.starts_with("#!/bin/sh")).unwrap();
    scene.link_usual_paths("den");
    scene.bed.sh("den", &format!("ln -s {FLEET} /home/op/fleet-binary")).exits(0);
    scene.bed.ssh("den", "mkdir bin llm && mv fleet-binary bin/fleet").exits(0);
    std::fs::write(scene.bed.path("den", "/home/op/llm/run-chat.sh"), script.text).unwrap();
    let typed = |command: &str| scene.bed.ssh("den", &format!("cd llm; PATH=~/bin:$PATH; exec 2>&1; {command}"));
    typed("setsid --fork sh run-chat.sh >/dev/null 2>&1").exits(0);
    eventually(|| scene.context("den"));

    for step in page.blocks().flat_map(|block| block.steps()) {
        let printed = typed(step.command).stdout;
        assert_eq!(step.first_line_missing_from(&printed, gist), None, "`{}` printed:\n{printed}", step.command);
    }
    assert_eq!(scene.context("den"), Some(2048));
    scene.assert_answers("den");
}
