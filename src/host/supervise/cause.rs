//! Why a server ended, in plain words, and whether trying again can help.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::deploy::container::EXITS_OF_ENGINE;
use crate::deploy::{Launch, Need, ServerState};
use crate::host::probe::port::{Port, Reuse};
use crate::llama::log;
use crate::llama::log::{Level, Symptom};

const LINES_SHOWN: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    MayHeal,
    /// It is no crash: something may only be late.
    Needs(Need),
    Hopeless,
}

#[derive(Debug)]
pub struct Cause {
    pub outlook: Outlook,
    pub text: String,
    pub lines: Vec<String>,
    pub is_stall: bool,
}

impl Cause {
    pub fn new(outlook: Outlook, text: impl Into<String>) -> Cause {
        Cause { outlook, text: text.into(), lines: Vec::new(), is_stall: false }
    }

    pub fn of_stall(time: Duration) -> Cause {
        let text = format!("stalled: it made no progress for {} s", time.as_secs());
        Cause { is_stall: true, ..Cause::new(Outlook::MayHeal, text) }
    }

    pub fn needing(need: Need) -> Cause {
        Cause::new(Outlook::Needs(need.clone()), need.cause())
    }

    /// Adds the errors in the log since it last finished a request, or else its very last lines.
    pub fn shown_by(self, tail: &[String]) -> Cause {
        let since = tail.iter().rposition(|line| log::speed(line).is_some()).unwrap_or(0);
        let errors = tail[since..].iter().filter(|line| log::split_level(line).0 == Level::Error);
        // The first error is the cause, and the later ones only pass it on.
        let mut lines: Vec<String> = errors.take(LINES_SHOWN).cloned().collect();
        if lines.is_empty() {
            lines = tail[tail.len().saturating_sub(LINES_SHOWN)..].to_vec();
        }
        Cause { lines, ..self }
    }

    pub fn of_exit(
        status: Option<ExitStatus>,
        tail: &[String],
        launch: &Launch,
        port: &Port,
        state: ServerState,
    ) -> Cause {
        let signal = status.and_then(|status| Signal::try_from(status.signal()?).ok());
        if launch.engine.is_some()
            && status.and_then(|status| status.code()).is_some_and(|code| EXITS_OF_ENGINE.contains(&code))
        {
            let complaint = tail.iter().rfind(|line| !line.trim().is_empty() && !line.contains("run --help'"));
            return Cause::needing(Need::Engine(complaint.cloned().unwrap_or_default())).shown_by(tail);
        }
        // Once it has served, its log holds errors that only concerned one request.
        let explains = |symptom| state == ServerState::Loading || matches!(symptom, Symptom::OutOfVram(_));
        let cause = match (log::diagnose(tail).filter(|(symptom, _)| explains(*symptom)), signal) {
            (_, Some(Signal::SIGKILL)) => {
                Cause::new(Outlook::MayHeal, "killed by SIGKILL: by the kernel when RAM runs out, or by hand")
            }
            (Some((symptom, line)), _) => Cause::of_symptom(symptom, line, launch, port),
            (None, Some(Signal::SIGBUS)) => {
                Cause::new(Outlook::MayHeal, "crashed with SIGBUS: a model file changed under it")
            }
            (None, Some(Signal::SIGILL)) => {
                Cause::new(Outlook::Hopeless, "crashed with SIGILL: the build is for another CPU")
            }
            (None, Some(signal @ (Signal::SIGSEGV | Signal::SIGABRT))) => {
                Cause::new(Outlook::MayHeal, format!("crashed with {signal}"))
            }
            (None, Some(signal)) => Cause::new(Outlook::MayHeal, format!("ended by {signal}")),
            (None, None) => {
                let code = status.and_then(|status| status.code()).unwrap_or(-1);
                Cause::new(Outlook::MayHeal, format!("exited with status {code}"))
            }
        };
        cause.shown_by(tail)
    }

    fn of_symptom(symptom: Symptom, line: &str, launch: &Launch, port: &Port) -> Cause {
        let (outlook, text) = match symptom {
            Symptom::OutOfVram(position) => match launch.gpus.get(position.unwrap_or(0)) {
                Some(card) if position.is_some() || launch.gpus.len() == 1 => {
                    (Outlook::MayHeal, format!("out of memory on card {card}"))
                }
                _ => (Outlook::MayHeal, "out of memory on a card".into()),
            },
            Symptom::OutOfRam => (Outlook::MayHeal, "out of memory in RAM".into()),
            Symptom::CannotBind if port.is_closed_to(Reuse::Neither) => {
                return Cause::needing(Need::ClosedConnections(port.number));
            }
            Symptom::CannotBind => match port.try_binding(Reuse::Neither) {
                Err(error) => (Outlook::Hopeless, format!("it cannot listen on port {}: {error}", port.number)),
                Ok(()) => (Outlook::MayHeal, format!("port {} was taken when it started", port.number)),
            },
            Symptom::NoDevice => return Cause::needing(Need::Cards(launch.backend.clone())),
            Symptom::NoLibrary => return Cause::needing(Need::Library(line.into())),
            Symptom::BadArgument => (Outlook::Hopeless, format!("llama-server refused its settings: {line}")),
            Symptom::BadFile => (Outlook::Hopeless, format!("a model cannot be loaded: {line}")),
            Symptom::BadProgram => (Outlook::Hopeless, format!("the binary does not start: {line}")),
        };
        Cause::new(outlook, text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_the_server_got_over_does_not_explain_its_end() {
        let timing = "eval time = 10 ms / 2 tokens ( 5 ms per token, 200 tokens per second)";
        let tail =
            ["send_error: task id = 1, error: too long", timing, "ggml.c:7: GGML_ASSERT(n > 0) failed", "#0 abort"];
        let shown = |tail: &[&str]| {
            Cause::new(Outlook::MayHeal, "").shown_by(&Vec::from_iter(tail.iter().map(|line| line.to_string()))).lines
        };
        assert_eq!(shown(&tail), [tail[2]]);
    }
}
