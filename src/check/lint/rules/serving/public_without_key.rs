use crate::base::address;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "public-without-key",
    severity: Severity::Warning,
    summary: "A server listens beyond its own machine, and asks for no key.",
    why: "Anyone who can reach the port can use the model, and watch its slots. With tools or MCP servers they can \
          run commands on the host, which is an error. So is the MCP proxy, on builds that refuse to start with it. \
          `--connect` opens a tunnel for any browser that has its code, whatever `bind` says.",
    bad: "bind: 0.0.0.0",
    good: "bind: 0.0.0.0\napi_key_file: /etc/llama/key",
    can_be_allowed: true,
    check: Check::Server(check),
};

const TOOL_FLAGS: [&[&str]; 3] = [&["--mcp-servers-config"], &["--mcp-servers-json"], &["--agent", "-ag"]];
const PROXY: &[&str] = &["--ui-mcp-proxy", "--webui-mcp-proxy"];
const ALLOW_TOOLS: &str = "--allow-unauthenticated-tools";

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
    if server.has_keys() || !profile.is_whole {
        return Ok(());
    }
    let has_tools = !settings.items(Key::Tools).is_empty() || TOOL_FLAGS.iter().any(|it| server.passes(it).is_some());
    let has_proxy = server.passes(PROXY).is_some();
    let what = match (has_tools, has_proxy) {
        (true, _) => "run tools on the host",
        (_, true) => "use this server, and have it fetch other addresses",
        _ => "use this server",
    };
    if let Some(span) = server.passes(&["--connect"]) {
        let message = format!("through the tunnel of `--connect`, any browser that has its code can {what}");
        sink.add(span, message, "add `api_key_file`, or remove `--connect`");
    }
    if server.own_port().is_none() || address::is_loopback(bind) || !address::each(bind).all(address::is_valid) {
        return Ok(());
    }
    let help = "add `api_key_file`, or write `bind: 127.0.0.1`";
    let finding = sink.add(server.place(Key::Bind), format!("anyone who can reach {bind} can {what}"), help);
    let refuses_proxy = has_proxy && server.build.as_deref().is_ok_and(|build| build.has(ALLOW_TOOLS));
    if (has_tools || refuses_proxy) && server.passes(&[ALLOW_TOOLS]).is_none() {
        finding.with_severity(Severity::Error).with_related(server.place(Key::Tools), "the tools");
    }
    Ok(())
}
