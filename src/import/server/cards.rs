//! Which of the host's cards a server had: a container, a variable and `--device` each narrow the choice.

use itertools::Itertools;

use super::{ImportedServer, Stated, known};
use crate::base::machine::LIBRARY_PATH;
use crate::import::command::StartCommand;
use crate::import::launch::container::is_upstream_image;
use crate::import::{Assumed, Word};
use crate::llama::variables::CARD_CHOOSERS;
use crate::llama::{Backend, Key, Value};

/// What gives a back end away in a variable's name, a path or an image.
const MARKS: [(Backend, &[&str]); 3] = [
    (Backend::Vulkan, &["vulkan", "ggml_vk_", "radv_"]),
    (Backend::Rocm, &["rocm", "hip_", "hsa_", "rocr_", "-hip"]),
    (Backend::Cuda, &["cuda", "nvidia"]),
];
/// Their values name devices, which are numbered by their place in `gpus`.
const NAMING_DEVICES: [Key; 4] = [Key::OverrideTensor, Key::DraftOverrideTensor, Key::DraftDevice, Key::MmprojDevice];

impl ImportedServer {
    pub(super) fn choose_cards(&mut self, origin: &StartCommand) {
        let devices = self.settings.remove(&Key::Device);
        self.backend = self.backend.or_else(|| backend(origin, devices.as_ref()));
        if devices.as_ref().is_some_and(|devices| devices.value == Ok(Value::List(vec![Value::text("none")]))) {
            self.backend.get_or_insert(Backend::Cpu);
        }

        let container = origin.container.as_ref();
        let given =
            container.and_then(|container| container.gpus.as_ref().or(origin.variable("NVIDIA_VISIBLE_DEVICES")));
        let chosen = CARD_CHOOSERS.iter().find_map(|name| origin.variable(name));
        for list in given.into_iter().chain(chosen).filter(|list| list.as_str() != "all") {
            let ids = Vec::from_iter(list.split(',').map(|id| id.trim().to_owned()));
            if known(list).is_ok() && ids.iter().all(|id| id.starts_with("GPU-")) {
                self.gpus = Some(Stated::new(Ok((0..ids.len()).collect()), [list]));
                self.card_ids = ids;
            } else {
                self.narrow(Stated::new(indices(list), [list]));
            }
        }
        if let Some(list) =
            origin.variable("CUDA_VISIBLE_DEVICES").filter(|list| indices(list).is_ok_and(|cards| !cards.is_empty()))
            && origin.variable("CUDA_DEVICE_ORDER").is_none_or(|order| order.as_str() != "PCI_BUS_ID")
        {
            let message = "`gpus` in `nvidia-smi`'s order; among unlike cards, CUDA's may differ";
            self.note(Assumed, &list.place(), message);
        }
        if let Some(Stated { value, places }) = devices {
            let positions = value.and_then(|names| positions(&names));
            positions.iter().for_each(|positions| self.renumber_devices(positions));
            self.narrow(Stated { value: positions, places });
        }
    }

    /// Gives the cards that were chosen by UUID their indices. `of_host` has each card's UUID, where that is known.
    pub fn number_cards(&mut self, of_host: &[Option<String>]) {
        let ids = std::mem::take(&mut self.card_ids);
        let Some(gpus) = self.gpus.as_mut().filter(|_| !ids.is_empty()) else { return };
        // CUDA takes the start of a UUID too.
        let index = |at: usize| {
            let found = of_host.iter().positions(|id| id.as_ref().is_some_and(|id| id.starts_with(&ids[at])));
            found.exactly_one().map_err(|_| no_index(&ids[at]))
        };
        gpus.value = gpus.value.clone().and_then(|positions| positions.into_iter().map(index).collect());
    }

    /// `next` has positions among the cards that are left.
    fn narrow(&mut self, mut next: Stated<Vec<usize>>) {
        if let Some(earlier) = self.gpus.take() {
            let pick = |cards: &[usize], positions: Vec<usize>| {
                positions.iter().map(|at| cards.get(*at).copied()).collect::<Option<_>>()
            };
            let missing = || "the original chose a card that it could not see".to_owned();
            next.value = earlier.value.and_then(|cards| pick(&cards, next.value?).ok_or_else(missing));
            next.places.extend(earlier.places);
        }
        self.gpus = Some(next);
    }

    fn renumber_devices(&mut self, positions: &[usize]) {
        let renumbered = |item: &Value| {
            let text = item.to_string();
            let (rule, name) = text.split_at(text.rfind('=').map_or(0, |at| at + 1));
            let Some((backend, old)) = device(name) else { return Ok(item.clone()) };
            let new = positions.iter().position(|position| *position == old);
            let outside = || format!("it names {name}, which `--device` left out; add that card to `gpus`");
            Ok(Value::Text(format!("{rule}{}", backend.device_name(new.ok_or_else(outside)?))))
        };
        for (_, stated) in self.settings.iter_mut().filter(|(key, _)| NAMING_DEVICES.contains(key)) {
            stated.value = stated.value.clone().and_then(|value| value.map_items(renumbered));
        }
    }
}

fn indices(list: &Word) -> Result<Vec<usize>, String> {
    let cards = known(list)?.split(',').map(str::trim).take_while(|card| !["", "-1", "none", "void"].contains(card));
    cards.map(|card| card.parse().map_err(|_| no_index(card))).collect()
}

fn no_index(card: &str) -> String {
    format!("the original chose `{card}`; write the indices that `nvidia-smi -L` gives")
}

fn device(name: &str) -> Option<(Backend, usize)> {
    let number: usize = name.trim_start_matches(char::is_alphabetic).parse().ok()?;
    let is_named = |backend: &Backend| backend.device_name(number).eq_ignore_ascii_case(name);
    Some((Backend::GPUS.into_iter().find(is_named)?, number))
}

fn positions(names: &Value) -> Result<Vec<usize>, String> {
    let names = names.items().iter().map(Value::to_string).filter(|name| name != "none");
    let foreign = |name: &str| format!("`--device {name}` is not a card that fleet knows");
    names.map(|name| device(&name).map(|(_, number)| number).ok_or_else(|| foreign(&name))).collect()
}

/// By the best evidence that there is.
fn backend(origin: &StartCommand, devices: Option<&Stated<Value>>) -> Option<Backend> {
    let marked = |text: String| {
        let text = text.to_ascii_lowercase();
        let found = MARKS.iter().filter(|(_, marks)| marks.iter().any(|mark| text.contains(mark)));
        // What speaks for two back ends is evidence for neither.
        found.map(|(backend, _)| *backend).exactly_one().ok()
    };
    let devices = devices.and_then(|stated| stated.value.as_ref().ok()).map(Value::to_string);
    let (container, program) = (origin.container.as_ref(), origin.words.first().map(Word::to_string));
    let image = container.map(|container| container.image.to_string());
    let libraries = origin.variable(LIBRARY_PATH).map(Word::to_string);
    // ROCm's build reads these too.
    let variables = origin.env.iter().map(|variable| variable.name.trim_start_matches("GGML_CUDA")).join(" ");
    let others = [libraries, Some(origin.about.join(" ")), Some(variables)];
    let is_for_cpu = image.as_deref().is_some_and(is_cpu_image);
    ([devices, image, program].into_iter().flatten().find_map(marked))
        .or(is_for_cpu.then_some(Backend::Cpu))
        .or(container.and_then(|container| container.backend))
        .or_else(|| others.into_iter().flatten().find_map(marked))
}

/// Upstream's and llama-swap's tags name every other back end.
fn is_cpu_image(image: &str) -> bool {
    let tag = image.split('@').next().and_then(|name| name.rsplit_once(':')).map_or("", |(_, tag)| tag);
    let is_plain =
        |part: &str| ["server", "full"].contains(&part) || part.trim_start_matches(['b', 'v']).parse::<f64>().is_ok();
    tag.split('-').any(|part| part == "cpu") || (is_upstream_image(image) && tag.split('-').all(is_plain))
}
