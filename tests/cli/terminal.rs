//! Output wherever it may go: a terminal with or without colour, a narrow one, or a pipe that is closed.

use std::process::{Command, Stdio};

use unicode_width::UnicodeWidthStr;

use crate::support::real;
use crate::support::run::{FLEET, fleet, run};
use crate::support::workspace::Workspace;

const REPORTS: [&str; 14] = [
    "--help",
    "fit --help",
    "lint",
    "fit",
    "fit moe --set ubatch_size=4096",
    "fit moe --solve n_cpu_moe",
    "fit moe --grid n_cpu_moe=30,32 --grid ubatch_size=512,1024",
    "fit nonesuch",
    "explain",
    "explain flash-attn-pair",
    "inspect fleet/models/llama31-8b-q4_k_m.gguf",
    "command moe",
    "export endpoints",
    "schema",
];

fn fleet_with_a_finding() -> Workspace {
    let files = Workspace::sample();
    let small = files.read("fleet/profiles/small.yaml");
    files.model("llama31-8b-q4_k_m").profile("small", &(small + "extra_args: --ctx-size 1024\n"));
    files.fleet("lint --strict").exits(1);
    files
}

fn on_a_terminal(files: &Workspace, prelude: &str, args: &str) -> String {
    let mut script = Command::new(real::program("bsdutils", "script"));
    script.args(["--quiet", "--command", &format!("{prelude} {FLEET} {args}"), "/dev/null"]);
    script.current_dir(files.root()).env_clear().env("TERM", "xterm").env("PATH", "/usr/bin:/bin");
    run(script.stdin(Stdio::null())).stdout
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let files = fleet_with_a_finding();
    assert!(on_a_terminal(&files, "", "fit").contains('\x1b'));
    for args in REPORTS {
        let (shown, piped) = (on_a_terminal(&files, "NO_COLOR=1", args), files.fleet(args));
        assert!(!shown.is_empty() && !shown.contains('\x1b'), "{args}: {shown}");
        assert!(!(piped.stdout + &piped.stderr).contains('\x1b'), "{args}");
    }
}

#[test]
fn reports_fit_a_narrow_terminal() {
    const COLUMNS: usize = 60;
    let files = fleet_with_a_finding();
    // The last three print text to copy, which must not be broken.
    for args in &REPORTS[2..REPORTS.len() - 3] {
        let shown = on_a_terminal(&files, &format!("stty cols {COLUMNS} rows 40; NO_COLOR=1"), args);
        assert!(shown.lines().all(|line| line.trim_end().width() <= COLUMNS), "{args}:\n{shown}");
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_what_is_said() {
    let files = fleet_with_a_finding();
    for args in REPORTS.into_iter().chain(["completions bash", "lint --format json"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = run(fleet().current_dir(files.root()).args(args.split(' ')).stdout(writer));
        let open = files.fleet(args);
        assert_eq!((closed.status, closed.stderr), (open.status, open.stderr), "{args}");
    }
}
