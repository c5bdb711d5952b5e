//! A server's command as a question about its buffers.

use crate::base::MIB;
use crate::config::survey::{Server, Survey};
use crate::deploy::{Launch, ProbeQuery, ServerSpec};
use crate::llama::{FileRole, Key, Meaning, argv};

/// Or why its build cannot be asked.
pub fn probe(survey: &Survey, server: &Server, spec: &ServerSpec) -> Result<ProbeQuery, String> {
    let sizing = server.sizing()?;
    let (program, args) = argv::split_program(&spec.launch.argv);
    let arguments = argv::parse(args, server.build.as_deref().ok());
    let kept = arguments.iter().filter(|argument| match &argument.meaning {
        Meaning::Set(Key::Fit | Key::LogVerbosity | Key::Bind | Key::Port, _) => false,
        Meaning::Set(key, _) => key.setting().kind.file_role().is_none_or(|role| role == FileRole::Gguf),
        _ => !argument.flag.starts_with("--log-"),
    });
    let words = program.iter().chain(kept.flat_map(|argument| &args[argument.words.clone()])).cloned();
    let argv = words.chain(sizing.flags().iter().map(|word| (*word).into())).collect();
    let launch = Launch { argv, is_private: true, env_file: Vec::new(), ..spec.launch.clone() };

    let neighbours = survey.neighbours_of(server.profile);
    let devices = server.estimate.iter().flat_map(|estimate| &estimate.devices);
    let room = devices.filter_map(|device| {
        let card = *spec.launch.gpus.get(device.gpu)?;
        let unasked = device.overhead.total() + device.buffers.other + device.projector.total();
        Some((card, u64::try_from(neighbours.spare_on(card) - i128::from(unasked)).unwrap_or(0) / MIB))
    });
    Ok(ProbeQuery { room_mib: room.collect(), ..ProbeQuery::new(launch, sizing, spec) })
}
