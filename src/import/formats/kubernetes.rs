//! A Kubernetes manifest: each container of a pod that runs llama-server.

use super::yaml::ForeignNode;
use crate::import::command::{EnvVar, Folder, StartCommand};
use crate::import::launch::container::ContainerRun;
use crate::import::{Dropped, InputReader, Review, Unknown, Word};

pub fn read(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand) {
    let Some(pod) =
        root.at(&["spec", "template", "spec"]).or(root.get("spec")).filter(|it| it.get("containers").is_some())
    else {
        let kind = root.text("kind").unwrap_or(Word::new("kind", &caller.place));
        return reader.note(Dropped, &kind.place(), format!("`{kind}`: it runs no container"));
    };
    let containers = pod.list("containers");
    for container in &containers {
        let own = container.text("name").unwrap_or(Word::new("server", &caller.place));
        let workload = root.get("metadata").and_then(|it| it.text("name")).filter(|_| containers.len() == 1);
        let name = own.with_text(workload.as_deref().unwrap_or(&own));
        let mut run = ContainerRun::new(&caller.titled(&name));
        run.container.has_host_network = pod.switch("hostNetwork") == Some(true);
        for variable in container.list("env") {
            let Some(name) = variable.text("name") else { continue };
            let elsewhere = || name.with_text(Unknown::Other("kept in the cluster".into()).to_text());
            run.inner.set(EnvVar::explicit(&name, variable.text("value").unwrap_or_else(elsewhere)));
        }
        container.pairs().into_iter().for_each(|(key, value)| read_key(reader, &mut run, pod, &key, value));
        if !run.start(reader) {
            reader.note(Dropped, &name.place(), format!("`{own}`: not a llama-server"));
        }
    }
}

fn read_key(reader: &mut InputReader, run: &mut ContainerRun, pod: ForeignNode, key: &Word, value: ForeignNode) {
    match key.as_str() {
        "name" | "env" => {}
        "image" => run.container.image = value.word().unwrap_or_default(),
        "command" => run.entrypoint = arguments(reader, &run.inner, value),
        "args" => run.inner.words = arguments(reader, &run.inner, value),
        "workingDir" => run.inner.folder = Folder::known(value.word().unwrap_or_default().as_str()),
        "envFrom" => {
            reader.unread_settings.get_or_insert(key.place());
            reader.note(Review, &key.place(), "the variables of `envFrom` are kept in the cluster, and were not read");
        }
        "volumeMounts" => value.items().into_iter().for_each(|mount| mount_volume(run, pod, mount).unwrap_or_default()),
        "ports" => {
            for port in value.items().into_iter().filter(|port| port.get("hostPort").is_some()) {
                let parts =
                    Vec::from_iter(["hostIP", "hostPort", "containerPort"].iter().filter_map(|key| port.text(key)));
                run.publish(&Word::join(&parts, ":"));
            }
        }
        "resources" => {
            for (name, amount) in value.get("limits").into_iter().flat_map(ForeignNode::pairs) {
                let amount = amount.word().unwrap_or_default();
                if name.as_str() == "nvidia.com/gpu" { run.gpus(&amount) } else { run.other(&name, &amount) }
            }
        }
        _ => run.other(key, &Word::default()),
    }
}

/// `$(NAME)` is one of the container's variables, or else text.
fn arguments(reader: &mut InputReader, container: &StartCommand, list: ForeignNode) -> Vec<Word> {
    let mut variable = |rest: &str| {
        let name = rest[..rest.floor_char_boundary(128)].strip_prefix('(')?.split_once(')')?.0;
        let value = container.variable(name).filter(|value| reader.spend(value.weight() * 4))?;
        reader.usage.read(name);
        Some((name.len() + 2, value.clone()))
    };
    list.words().iter().map(|word| word.substitute('$', &mut variable)).collect()
}

fn mount_volume(run: &mut ContainerRun, pod: ForeignNode, mount: ForeignNode) -> Option<()> {
    let name = mount.text("name")?;
    let volume = pod.list("volumes").into_iter().find(|volume| volume.text("name").as_ref() == Some(&name));
    let elsewhere = || name.with_text(Unknown::Other(format!("in the cluster's volume `{name}`")).to_text());
    let source = volume.and_then(|volume| volume.get("hostPath")?.text("path")).unwrap_or_else(elsewhere);
    run.mount(&Word::join([&source].into_iter().chain(&mount.text("subPath")), "/"), &mount.text("mountPath")?);
    Some(())
}
