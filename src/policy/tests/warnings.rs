use super::*;

#[test]
fn idle_and_risky_rules_are_named() {
    let global = |keys| (sandbox(keys), "security.sandbox.");
    let whole = |keys| (format!("{{ {keys} }}"), "");
    for ((text, prefix), key, says) in [
        (global("mode: 'off'"), "mode", "unconfined"),
        (
            global("filesystem: { readOnlyPaths: ['/'] }"),
            "filesystem.readOnlyPaths[0]",
            "cannot be granted",
        ),
        (
            global("filesystem: { deniedPaths: ['/{etc,srv}/app/*.key'] }"),
            "filesystem.deniedPaths",
            "not in the system's /etc",
        ),
        (global("enabled: false"), "enabled", "unconfined"),
        (
            global("filesystem: { allowedPaths: ['/var', '/no/such'] }"),
            "filesystem.allowedPaths[1]",
            "does not exist",
        ),
        (
            global("filesystem: { allowedPaths: ['/etc'] }"),
            "filesystem.allowedPaths[0]",
            "host's own",
        ),
        (
            global("filesystem: { readOnlyPaths: ['~/.ssh/config'] }"),
            "filesystem.readOnlyPaths[0]",
            "does nothing",
        ),
        (
            global("filesystem: { allowedPaths: ['/var/x'], readOnlyPaths: ['/var'] }"),
            "filesystem.allowedPaths[0]",
            "not writable",
        ),
        (
            global("tools: { autoApprove: ['read_file'], denied: ['read_file'] }"),
            "tools.autoApprove",
            "does nothing",
        ),
        (global("tools: { autoApprove: [] }"), "tools.autoApprove", "every tool"),
        (
            global("network: { outbound: 'none', allowedHosts: ['a.example'] }"),
            "network.allowedHosts",
            "does nothing",
        ),
        (global("resources: { maxMemory: 512 }"), "resources.maxMemory", "512 bytes"),
        (whole("clients: [{ user: 'no such user' }]"), "clients[0].user", "does nothing"),
        (
            whole("agents: { list: [{ id: 'a', memory: { scopes: ['team'] } }] }"),
            "agents.list[0].memory.scopes",
            "no team",
        ),
        (
            whole(
                "agents: { list: [{ id: 'a', workspace: '/var' }, { id: 'b', workspace: '/var/lib' }] }",
            ),
            "agents.list[1].workspace",
            "overlap",
        ),
        (
            whole(
                "agents: { list: [{ id: 'a', workspace: '/var' }] }, bindings: [{ agentId: 'a', match: { peer: { id: '*' } } }]",
            ),
            "bindings[0]",
            "shares",
        ),
        (
            whole(
                "security: { sandbox: { network: { outbound: 'none' } } }, agents: { list: [{ id: 'a', sandbox: { mode: 'strict' } }] }",
            ),
            "agents.list[0].sandbox.mode",
            "network.outbound",
        ),
    ] {
        let warnings = policy(&text).warnings();
        let [warning] = &warnings[..] else { panic!("{text}: {warnings:?}") };
        assert!(
            warning.key == format!("{prefix}{key}") && warning.cause.contains(says),
            "{warning}"
        );
    }
}

#[test]
fn sound_policies_have_no_warning() {
    let wildcard = |keys| {
        format!(
            "{{ agents: {{ list: [{{ id: 'a', workspace: '/var', {keys} }}] }}, bindings: [{{ agentId: 'a', match: {{}} }}] }}"
        )
    };
    for text in [
        "{}".into(),
        sandbox(
            "mode: 'strict', filesystem: { allowedPaths: ['${workspace}'], deniedPaths: ['${workspace}/.env'] }",
        ),
        wildcard("workspaceScope: 'session'"),
        wildcard("sandbox: { filesystem: { readOnlyPaths: ['${workspace}'] } }"),
        "{ security: { sandbox: { tools: { autoApprove: ['read_file'] } } },
           agents: { list: [{ id: 'a', sandbox: { tools: { denied: ['read_file'] } } }] } }"
            .into(),
    ] {
        assert_eq!(policy(&text).warnings(), [], "{text}");
    }
}

#[test]
fn every_size_and_duration_is_reviewed_for_its_unit() {
    use crate::policy::warnings::units::{RESOURCES, SETTINGS};

    let schema = schemars::schema_for!(file::PolicyFile).to_value();
    let sections = schema["$defs"].as_object().unwrap().values();
    let keys = sections.filter_map(|section| section["properties"].as_object()).flatten();
    let has_unit = |key: &Value| {
        ["Size", "Span", "Cores"].iter().any(|name| key.to_string().contains(&format!("/{name}\"")))
    };
    let mut typed: Vec<_> =
        keys.filter(|(_, key)| has_unit(key)).map(|(name, _)| &**name).collect();
    let reviewed = RESOURCES.iter().chain(&SETTINGS).filter_map(|(key, _)| key.rsplit('.').next());
    let mut reviewed: Vec<_> = reviewed.collect();
    typed.sort_unstable();
    reviewed.sort_unstable();
    assert_eq!(typed, reviewed);
}
