use super::*;

const TENANTS: &str = r#"{
  security: { sandbox: { filesystem: { deniedPaths: ["${workspace}/secret", "**/keys", "/data/closed"] } } },
  agents: { list: [
    { id: "free", default: true },
    { id: "a", workspace: "/data/agents/a" },
    { id: "b", workspace: "/data/agents/b", sandbox: { filesystem: { allowedPaths: ["/data"] } } },
    { id: "out", workspace: "/data/agents/out", sandbox: { mode: "strict", filesystem: { allowedPaths: ["${workspace}/out"] } } },
  ] },
  clients: [{ user: 61001, agents: ["*"], workspaceRoots: ["/data"] }],
}"#;

#[test]
fn a_workspace_and_a_mount_pass_the_same_checks() {
    let policy = policy(TENANTS);
    for (uid, owner, path, expected) in [
        (STRANGER, STRANGER, "/home/s", "ok"),
        (STRANGER, GATEWAY, "/home/s", "request"),
        (STRANGER, STRANGER, "/data/agents/a/x", "request"),
        (GATEWAY, STRANGER, "/data/x", "ok"),
        (GATEWAY, GATEWAY, "/database", "request"),
        (GATEWAY, 0, "/data/x", "request"),
        (GATEWAY, GATEWAY, "/data/agents", "request"),
        (GATEWAY, GATEWAY, "/data/agents/a", "request"),
        (GATEWAY, GATEWAY, "/data/agents/ab", "ok"),
        (GATEWAY, GATEWAY, "/data/closed/x", "filesystem.denied"),
        (GATEWAY, GATEWAY, "/data/x/keys/y", "filesystem.denied"),
        (0, 0, "/opt", "ok"),
        (0, 0, "/opt/keys/project", "ok"),
        (0, 0, "/", "request"),
        (0, 0, "/var/lib/paddock/sessions", "filesystem.denied"),
    ] {
        for fields in [
            json!({ "workspace": path }),
            json!({ "mounts": [{ "source": path, "target": "/m" }] }),
        ] {
            assert_eq!(
                verdict(plan_as(&policy, uid, owner, fields.clone())),
                expected,
                "{uid} {owner} {fields}"
            );
        }
    }
}

#[test]
fn a_configured_workspace_can_only_be_narrowed() {
    let policy = policy(TENANTS);
    let ask = |agent: &str, path: &str| {
        plan_as(&policy, GATEWAY, GATEWAY, json!({ "agentId": agent, "workspace": path }))
    };
    let part = ask("a", "/data/agents/a/src").unwrap();
    assert_eq!(
        [reach(&part, "/data/agents/a/src/x"), reach(&part, "/data/agents/a/x")],
        [Reach::Write, Reach::Nothing]
    );
    for (path, expected) in [
        ("/data/x", "request"),
        ("/data/agents/a/../b", "request"),
        ("/data/agents/a/secret", "filesystem.denied"),
        ("/data/agents/a/x/keys/y", "filesystem.denied"),
        ("src", "invalid"),
    ] {
        assert_eq!(verdict(ask("a", path)), expected, "{path}");
    }
    assert_eq!(
        reach(&ask("out", "/data/agents/out/src").unwrap(), "/data/agents/out/src/out"),
        Reach::Nothing
    );
    assert_eq!(
        reach(&ask("a", "/data/agents/a/.git").unwrap(), "/data/agents/a/.git/hooks/x"),
        Reach::Read
    );
}

#[test]
fn an_unlisted_user_gets_the_default_agents_workspace_only_by_owning_it() {
    let policy = policy("{ agents: { list: [{ id: 'a', workspace: '/w' }] } }");
    assert_eq!(
        [STRANGER, GATEWAY].map(|owner| verdict(plan_as(&policy, STRANGER, owner, json!({})))),
        ["ok", "request"]
    );
}

#[test]
fn only_what_policy_grants_is_opened_with_the_supervisors_rights() {
    let policy = policy(TENANTS);
    let as_caller =
        |uid, path| policy.route(uid, Who::default()).unwrap().opens_as_caller(Path::new(path));
    assert!(!as_caller(GATEWAY, "/data/x"));
    assert!(as_caller(GATEWAY, "/data/../root") && as_caller(STRANGER, "/data/x"));
}

#[test]
fn a_grant_never_holds_another_agents_workspace() {
    let plan = plan(&policy(TENANTS), json!({ "agentId": "b" }));
    let paths = ["/data/x", "/data/agents/b/x", "/data/agents/a/x", "/data/agents/out"];
    assert_eq!(
        paths.map(|path| reach(&plan, path)),
        [Reach::Write, Reach::Write, Reach::Nothing, Reach::Nothing]
    );
}

#[test]
fn of_nested_workspaces_the_outer_loses_the_inner() {
    let policy = policy(
        "{ agents: { list: [{ id: 'outer', workspace: '/w' }, { id: 'inner', workspace: '/w/in' }] } }",
    );
    let reaches =
        |id| ["/w/x", "/w/in/x"].map(|path| reach(&plan(&policy, json!({ "agentId": id })), path));
    assert_eq!(reaches("outer"), [Reach::Write, Reach::Nothing]);
    assert_eq!(reaches("inner"), [Reach::Nothing, Reach::Write]);
}

#[test]
fn a_grant_never_holds_another_sessions_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap().display().to_string();
    std::fs::create_dir_all(format!("{top}/w/theirs")).unwrap();
    for grant in ["", "/w", "/w/theirs"] {
        let agent = json!({ "id": "a", "workspace": format!("{top}/w"), "workspaceScope": "session",
                            "sandbox": { "filesystem": { "allowedPaths": [format!("{top}{grant}")] } } });
        let policy = policy(&json!({ "agents": { "list": [agent] } }).to_string());
        let plan = plan(&policy, json!({ "workspace": format!("{top}/w") }));
        assert_eq!(
            ["mine", "theirs"].map(|name| reach(&plan, &format!("{top}/w/{name}/x"))),
            [Reach::Write, Reach::Nothing]
        );
        let theirs = format!("{top}/w/theirs");
        for fields in [
            json!({ "workspace": theirs }),
            json!({ "mounts": [{ "source": theirs, "target": "/m" }] }),
        ] {
            assert_eq!(verdict(plan_as(&policy, 0, GATEWAY, fields)), "request");
        }
    }
}

#[test]
fn a_requested_workspace_counts_as_a_place_where_tools_can_plant_a_symlink() {
    let policy = policy(&sandbox(
        "mode: 'strict', filesystem: { allowedPaths: ['/all', '${workspace}/out'] }",
    ));
    let plan = plan(&policy, json!({ "workspace": "/w" }));
    assert_eq!(plan.files.tool_writable[..], ["/all", "/w", "/w/out"].map(Path::new));
}

#[test]
fn read_only_access_grants_nothing() {
    let reaches = |mode: &str| {
        let plan = plan(
            &policy("{}"),
            json!({ "mode": mode, "workspace": "/w", "workspaceAccess": "ro" }),
        );
        reach(&plan, "/w/x")
    };
    assert_eq!(["standard", "strict"].map(reaches), [Reach::Read, Reach::Nothing]);
}

fn mount(agent: &str, source: &str) -> Value {
    json!({ "agentId": agent, "mounts": [{ "source": source, "target": "/m" }] })
}

#[test]
fn narrowing_keeps_a_read_only_path_read_only_under_a_wider_grant() {
    let reaches = |allowed: &[&str]| {
        let files = json!({ "allowedPaths": allowed, "readOnlyPaths": ["${workspace}/config"] });
        let agent =
            json!({ "id": "a", "workspace": "/data/a", "sandbox": { "filesystem": files } });
        let policy = policy(&json!({ "agents": { "list": [agent] } }).to_string());
        let plan = plan(&policy, json!({ "workspace": "/data/a/sub" }));
        ["/data/a/config/x", "/data/a/sub/x"].map(|path| reach(&plan, path))
    };
    assert_eq!(reaches(&["/data"]), [Reach::Read, Reach::Write]);
    assert_eq!(reaches(&[]), [Reach::Nothing, Reach::Write]);
}

#[test]
fn a_mount_from_the_agents_workspace_is_granted_or_the_clients_to_name() {
    let with_roots = |roots: &str| policy(&TENANTS.replace(r#"["/data"] }],"#, roots));
    let (covering, elsewhere) = (policy(TENANTS), with_roots(r#"["/srv"] }],"#));
    let none = with_roots("[] }],");
    for (policy, owner, agent, source, expected) in [
        (&elsewhere, STRANGER, "out", "/data/agents/out/out/x", "ok"),
        (&elsewhere, STRANGER, "out", "/data/agents/out/src", "request"),
        (&elsewhere, STRANGER, "out", "/data/agents/out", "request"),
        (&elsewhere, STRANGER, "a", "/data/agents/a", "ok"),
        (&covering, GATEWAY, "out", "/data/agents/out", "ok"),
        (&covering, 0, "out", "/data/agents/out", "request"),
        (&none, GATEWAY, "out", "/data/agents/out/src", "ok"),
        (&none, STRANGER, "out", "/data/agents/out/src", "request"),
    ] {
        let planned = plan_as(policy, GATEWAY, owner, mount(agent, source));
        assert_eq!(verdict(planned), expected, "{owner} {source}");
    }
    let mut narrowed = mount("a", "/data/agents/a/skills");
    narrowed["workspace"] = json!("/data/agents/a/src");
    assert_eq!(verdict(plan_as(&elsewhere, GATEWAY, STRANGER, narrowed)), "ok");
}

#[test]
fn an_inner_agent_mounts_nothing_of_the_outer() {
    let policy = policy(
        "{ agents: { list: [{ id: 'b', workspace: '/data/b' }, { id: 'a', workspace: '/data/b/a' }] },
           clients: [{ user: 61001, agents: ['a'], workspaceRoots: ['/data'] }] }",
    );
    let mounts = |source| verdict(plan_as(&policy, GATEWAY, GATEWAY, mount("a", source)));
    assert_eq!(["/data/b/secret", "/data/b", "/data"].map(mounts), ["request"; 3]);
    assert_eq!(["/data/b/a", "/data/b/a/x", "/data/c"].map(mounts), ["ok"; 3]);
}
