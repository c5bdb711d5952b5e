//! What the benchmarks on throwaway hosts share.

use std::process::ExitCode;

use crate::scene::Scene;

/// Its name, and a function that says whether it met its targets.
pub type Part = (&'static str, fn() -> bool);

/// Runs the parts that the command line names, or all.
pub fn run_chosen(parts: &[Part]) -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts = parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    let missed = parts.filter(|(_, part)| !part()).count();
    if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn judge(what: &str, figure: f64, most: f64) -> bool {
    println!("  {what}: {figure:.3} (target: at most {most:.3}){}", if figure <= most { "" } else { "  MISSED" });
    figure <= most
}

pub fn quiet_scene(hosts: &[&str]) -> Scene {
    Scene::with_model(hosts, "user", crate::support::real::small_model()).expect("this needs root")
}

impl Scene {
    /// What a shell script prints on the host `den`.
    pub fn number(&self, script: &str) -> f64 {
        self.bed.sh("den", script).exits(0).stdout.trim().parse().unwrap()
    }

    pub fn cpu_seconds(&self, pid: f64) -> f64 {
        self.number(&format!("awk '{{print $14 + $15}}' /proc/{pid}/stat")) / 100.0
    }

    /// Pages of the binary are left out: they are shared with our other processes, and the kernel can drop them.
    pub fn private_mib(&self, pid: f64) -> f64 {
        self.number(&format!("awk '/^RssAnon/ {{print $2}}' /proc/{pid}/status")) / 1024.0
    }
}
