//! A deployed server sees only its own cards, numbered from 0. A router's models all see every card of the host.

use crate::config::Server;
use crate::llama::{Backend, Key, ReleaseTrait};
use crate::render::export::{ExportedCommand, ExportedFlag, Remarks};

/// Turns positions among the profile's cards into the host's indices. `tensor_split` and `main_gpu` count along
/// `--device`, and so stay as they are.
pub fn renumber(server: &Server, invocation: &mut ExportedCommand, remarks: &mut Remarks) {
    let (backend, gpus) = (server.profile.runtime.backend, invocation.gpus.clone());
    let on_host = |device: &str| {
        let position = (0..gpus.len()).find(|&position| backend.device_name(position) == device);
        position.map_or(device.to_owned(), |position| backend.device_name(gpus[position]))
    };
    // A tensor's rule ends in `=DEVICE`, and an item of any other list is a device alone.
    let in_item = |item: &str| {
        let (rule, device) = item.split_at(item.rfind('=').map_or(0, |equals| equals + 1));
        format!("{rule}{}", on_host(device))
    };
    for flag in invocation.flags.iter_mut().filter(|flag| flag.key.is_some_and(names_devices)) {
        for value in &mut flag.values {
            *value = Vec::from_iter(value.split(',').map(in_item)).join(",");
        }
    }

    let Some(build) = server.build.as_deref().ok().filter(|build| !build.has_trait(ReleaseTrait::PartsFollowDevice))
    else {
        return;
    };
    let settings = server.settings();
    if settings.has(Key::DraftModel)
        && !settings.has(Key::DraftDevice)
        && let Some(spelling) = Key::DraftDevice.setting().flags().find(|spelling| build.has(spelling))
        && let Some(values) = invocation.flag(Key::Device).map(|flag| flag.values.clone())
    {
        let key = Some(Key::DraftDevice);
        invocation.flags.push(ExportedFlag { spelling: spelling.into(), key, values, is_secret: false });
    }
    let is_offloaded = settings.has(Key::Mmproj) && !settings.is_off(Key::MmprojOffload);
    if is_offloaded && !settings.has(Key::MmprojDevice) && backend != Backend::Cpu && gpus.first() != Some(&0) {
        remarks.loss(server, "this build's router puts the projector on card 0, where it was not counted");
    }
}

fn names_devices(key: Key) -> bool {
    use Key::*;
    matches!(key, Device | DraftDevice | MmprojDevice | OverrideTensor | DraftOverrideTensor)
}
