use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn explain(scratch: &Scratch, args: &[&str]) -> Value {
    printed(paddockd(scratch, &[&["explain", "--json"], args].concat()))
}

#[test]
fn it_names_the_rule_and_the_layer() {
    let scratch = with_policy(
        "{ security: { sandbox: { filesystem: { deniedPaths: ['${workspace}/.env'] }, tools: { requireDoubleApproval: ['move_file'] } } },
           agents: { list: [{ id: 'a', workspace: '$SCRATCH/w',
             sandbox: { network: { deniedHosts: ['*.bad.example'] }, tools: { denied: ['write_file'] } } }] } }",
    );
    scratch.write("w/.env", "x");
    scratch.write("w/notes", "x");
    for (question, rule, approvals, layer) in [
        (["read", ".env"], json!("filesystem.denied"), 0, "security.sandbox"),
        (["write", "notes"], json!(null), 0, "profile standard"),
        (["delete", "notes"], json!(null), 1, "profile standard"),
        (["connect", "www.bad.example:443"], json!("network.host"), 0, "agent a"),
        (["connect", "good.example:443"], json!(null), 0, "profile standard"),
        (["tool", "write_file"], json!("tools.denied"), 0, "agent a"),
        (["tool", "move_file"], json!(null), 2, "security.sandbox"),
    ] {
        let answer = explain(&scratch, &question);
        let found = [
            &answer["violation"]["rule"],
            &answer["approvals"],
            &answer["layer"],
            &answer["allowed"],
        ];
        assert_eq!(
            found,
            [&rule, &json!(approvals), &json!(layer), &json!(rule.is_null())],
            "{answer}"
        );
    }
    let ran = paddockd(&scratch, &["explain", "--exit-code", "read", "/etc/passwd"]);
    assert!(
        ran.code == 1
            && ran.stdout.starts_with("denied")
            && ran.stdout.contains("filesystem.outside"),
        "{ran:?}"
    );
}

#[test]
fn it_shows_the_route() {
    let scratch = with_policy(include_str!("../../policies/three-agents.json5"));
    let route = |args: &[&str]| {
        let answer = explain(&scratch, &[&["route"], args].concat());
        json!([answer["agentId"], answer["route"], answer["violation"]["rule"]])
    };
    assert_eq!(route(&["--group", "g-supplier"]), json!(["supplier", "bindings[3]", null]));
    assert_eq!(route(&["--sender", "ann"]), json!(["staff", "bindings[1]", null]));
    assert_eq!(route(&["--sender", "ann", "--user", "61002"]), json!([null, null, "request"]));
}

#[test]
fn it_answers_for_folders_that_this_machine_lacks() {
    let policy = include_str!("../../policies/three-agents.json5").replace("/srv", "$SCRATCH");
    let scratch = with_policy(&policy);
    for (agent, access, folder, rule) in [
        ("supplier", "write", "supplier", None),
        ("supplier", "delete", "supplier", Some("filesystem.delete")),
        ("supplier", "read", "staff", Some("filesystem.outside")),
        ("visitor", "read", "visitor", None),
        ("visitor", "write", "visitor", Some("filesystem.readOnly")),
    ] {
        let answer =
            explain(&scratch, &["--agent", agent, access, &scratch.at(&format!("bot/{folder}/f"))]);
        assert_eq!(answer["violation"]["rule"].as_str(), rule, "{answer}");
        assert_eq!(
            answer["notes"].to_string().contains("does not exist"),
            agent == folder,
            "{answer}"
        );
    }
}

const FOLDERS: [&str; 6] =
    ["workspace", "workspace/a", "workspace/a/b", "workspace/ab", "x", "x/a"];
const FILES: [&str; 10] = [
    "workspace/f",
    "workspace/a/f",
    "workspace/a/b/f",
    "workspace/ab/f",
    "workspace/.git/config",
    "x/f",
    "x/a/f",
    "x/a/.env",
    "workspace/to-x/a/f",
    "x/to-a/b/f",
];

prop_compose! {
    fn sandboxes()(
        mode in select(vec!["standard", "standard", "strict"]),
        allowed in subsequence(FOLDERS.to_vec(), 0..=3),
        read_only in subsequence([&FOLDERS[..], &FILES[..3]].concat(), 0..=2),
        denied in subsequence([&FOLDERS[1..], &FILES[..3]].concat(), 0..=1),
        globs in subsequence(vec!["**/.env", "${workspace}/*/b"], 0..=1),
        delete in select(vec!["allow", "confirm", "deny"]),
    ) -> Value {
        let at = |names: Vec<&str>| names.iter().map(|name| format!("$SCRATCH/{name}")).collect::<Vec<_>>();
        let denied: Vec<_> = at(denied).into_iter().chain(globs.into_iter().map(String::from)).collect();
        json!({ "mode": mode, "filesystem": {
            "allowedPaths": at(allowed), "readOnlyPaths": at(read_only), "deniedPaths": denied, "delete": delete,
        } })
    }
}

fn cases() -> u32 {
    // A slow guest tries fewer.
    (24 * 1000 / scaled(1.0).as_millis().max(1000)).max(3) as u32
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: cases(), rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 0, ..Default::default()
    })]

    #[test]
    fn it_agrees_with_a_real_sandbox(
        sandbox in sandboxes(),
        accesses in prop::collection::vec((select(vec!["read", "write", "create", "delete"]), select(FILES.to_vec())), 8),
    ) {
        let supervisor = Supervisor::start(&json!({ "security": { "sandbox": sandbox } }).to_string());
        let scratch = &supervisor.scratch;
        symlink("../x", scratch.at("workspace/to-x")).unwrap();
        symlink(scratch.dir("workspace/a"), scratch.dir("x").join("to-a")).unwrap();
        for (action, file) in accesses {
            FILES[..8].iter().for_each(|file| drop(scratch.write(file, "text")));
            let (question, path, command) = match action {
                "read" => ("read", scratch.at(file), "cat"),
                "write" => ("write", scratch.at(file), "echo x >>"),
                "create" => ("write", scratch.at(&format!("{file}.new")), "echo x >"),
                _ => ("delete", scratch.at(file), "unlink"),
            };
            let said = explain(scratch, &["--workspace", &scratch.at("workspace"), question, &path]);
            let done = supervisor.sh(&format!("{command} {path}"));
            // Nobody is there to confirm a delete.
            let rule = if said["approvals"] == 1 { Some("filesystem.delete") } else { said["violation"]["rule"].as_str() };
            let rules: Vec<_> = done.violations().into_iter().map(|(rule, _)| rule).collect();
            prop_assert_eq!(rules, Vec::from_iter(rule), "{} {}: {} but {}", action, file, said, done.0);
            prop_assert_eq!(done.0["output"]["exitCode"] == 0, rule.is_none(), "{} {}: {}", action, file, done.0);
        }
    }
}
