use crate::base::address;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "public-without-key",
    severity: Severity::Warning,
    summary: "A server listens beyond its own machine, and asks for no key.",
    why: "Anyone who can reach the port can use the model, and watch its slots. With tools or MCP servers they can \
          run commands on the host, and llama-server refuses to start, which is an error.",
    bad: "bind: 0.0.0.0",
    good: "bind: 0.0.0.0\napi_key_file: /etc/llama/key",
    can_be_allowed: true,
    check: Check::Server(check),
};

const TOOL_FLAGS: [&str; 6] =
    ["--mcp-servers-config", "--mcp-servers-json", "--ui-mcp-proxy", "--webui-mcp-proxy", "--agent", "-ag"];

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, settings) = (server.profile, server.settings());
    let bind = settings.text(Key::Bind).unwrap_or_default();
    if let Some((gateway, _)) =
        profile.host.gateway_address().filter(|_| profile.is_behind_gateway && !server.has_keys())
        && gateway.api_key_file.is_none()
        && !address::is_loopback(&gateway.bind)
    {
        let message = format!("anyone who can reach {} can use `{}` through the gateway", gateway.bind, server.name());
        sink.add(gateway.place("bind"), message, "give the gateway an `api_key_file`, or write `bind: 127.0.0.1`");
    }
    if server.has_keys()
        || server.own_port().is_none()
        || address::is_loopback(bind)
        || !address::each(bind).all(address::is_valid)
        || !profile.is_whole
    {
        return Ok(());
    }
    let passes = |flag: &str| server.resolved.arguments.iter().any(|argument| argument.flag == flag);
    let has_tools = !settings.items(Key::Tools).is_empty() || TOOL_FLAGS.into_iter().any(passes);
    let what = if has_tools { "run tools on the host" } else { "use this server" };
    let help = "add `api_key_file`, or write `bind: 127.0.0.1`";
    let finding = sink.add(server.place(Key::Bind), format!("anyone who can reach {bind} can {what}"), help);
    if has_tools && !passes("--allow-unauthenticated-tools") {
        finding.with_severity(Severity::Error).with_related(server.place(Key::Tools), "the tools");
    }
    Ok(())
}
