//! A bare llama-server command line as a fleet of one, so that whatever can be asked of a profile can be asked of it.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Data, Fleet, Host, Item, LayerStack, Policy, Profile, Runtime, Source, Span};
use crate::llama::{Backend, Value};

impl Fleet {
    /// Its one profile has `args` as its `extra_args`. `Facts::of_command_line` describes its host.
    pub fn of_command_line(args: &[String], backend: Backend) -> Fleet {
        let start = Span::start_of(&Source::new("the command line", ""));
        let text = |text: &str| Item::new(&start, Data::Value(Value::text(text)));
        let (empty, problems) = (Item::empty(&start), &mut Vec::new());

        let host = Arc::new(Host { is_bare: true, ..Host::read("local", &empty, &empty, "default", problems) });
        let mut runtime = empty.clone();
        runtime.insert("bin", text("llama-server"));
        runtime.insert("backend", text(backend.name()));
        let mut stack = LayerStack::new(&start);
        stack.tree.insert("extra_args", Item::new(&start, Data::List(args.iter().map(|word| text(word)).collect())));
        let profile = Runtime::read("given", runtime, problems)
            .map(|runtime| Profile::read("server", stack, host.clone(), Arc::new(runtime), problems));
        Fleet {
            folder: PathBuf::new(),
            name: "default".into(),
            hosts: vec![host],
            policy: Policy::default(),
            notify: None,
            profiles: Vec::from_iter(profile),
            unresolved: Vec::new(),
            strays: Vec::new(),
            problems: Vec::new(),
            has_readable_hosts: true,
            start,
        }
    }
}
