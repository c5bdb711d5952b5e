//! Why a server ended, in plain words, and whether trying again can help.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;

use super::prepare::Prepared;
use crate::deploy::{Launch, ServerState};
use crate::llama::log;
use crate::llama::log::{Level, Symptom};

const LINES_SHOWN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    MayHeal,
    /// The driver may only be late.
    NeedsCard,
    Hopeless,
}

#[derive(Debug)]
pub struct Cause {
    pub outlook: Outlook,
    pub text: String,
    pub lines: Vec<String>,
}

impl Cause {
    pub fn new(outlook: Outlook, text: impl Into<String>) -> Cause {
        Cause { outlook, text: text.into(), lines: Vec::new() }
    }

    /// Adds the errors among the last lines of the log, or else the very last lines.
    pub fn shown_by(self, tail: &[String]) -> Cause {
        let errors: Vec<&String> = tail.iter().filter(|line| log::split_level(line).0 == Level::Error).collect();
        let lines = if errors.is_empty() { tail.iter().collect() } else { errors };
        Cause {
            lines: lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().map(|line| (*line).clone()).collect(),
            ..self
        }
    }

    pub fn of_exit(
        status: Option<ExitStatus>,
        tail: &[String],
        launch: &Launch,
        prepared: &Prepared,
        state: ServerState,
    ) -> Cause {
        let signal = status.and_then(|status| Signal::try_from(status.signal()?).ok());
        // Once it has served, its log holds errors that only concerned one request.
        let explains = |symptom| state == ServerState::Loading || matches!(symptom, Symptom::OutOfVram(_));
        let cause = match (log::diagnose(tail).filter(|(symptom, _)| explains(*symptom)), signal) {
            (_, Some(Signal::SIGKILL)) => {
                Cause::new(Outlook::MayHeal, "killed by SIGKILL: by the kernel when RAM runs out, or by hand")
            }
            (Some((symptom, line)), _) => Cause::of_symptom(symptom, line, launch, prepared.port),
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

    fn of_symptom(symptom: Symptom, line: &str, launch: &Launch, port: u16) -> Cause {
        let (outlook, text) = match symptom {
            Symptom::OutOfVram(position) => match launch.gpus.get(position.unwrap_or(0)) {
                Some(card) if position.is_some() || launch.gpus.len() == 1 => {
                    (Outlook::MayHeal, format!("out of memory on card {card}"))
                }
                _ => (Outlook::MayHeal, "out of memory on a card".into()),
            },
            Symptom::OutOfRam => (Outlook::MayHeal, "out of memory in RAM".into()),
            Symptom::PortTaken => {
                (Outlook::MayHeal, format!("port {port} is taken, or its address is not this host's"))
            }
            Symptom::NoDevice => {
                let text = format!(
                    "a card is missing, its driver is not loaded, or the build has no {} back end",
                    launch.backend
                );
                (Outlook::NeedsCard, text)
            }
            Symptom::BadArgument => (Outlook::Hopeless, format!("llama-server refused its settings: {line}")),
            Symptom::BadFile => (Outlook::Hopeless, format!("a model cannot be loaded: {line}")),
            Symptom::BadProgram => (Outlook::Hopeless, format!("the binary does not start: {line}")),
        };
        Cause::new(outlook, text)
    }
}
