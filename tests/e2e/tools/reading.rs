use std::os::unix::fs::symlink;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::*;
use crate::support::{run, with};

/// Every page of a call, each of which must be within `limit` bytes.
fn pages(paddock: &Supervisor, tool: &str, args: Value, limit: usize) -> Vec<Value> {
    let mut pages: Vec<Value> = Vec::new();
    let mut offset = json!(0);
    while !offset.is_null() {
        assert!(pages.len() < 200, "paging does not end");
        let answer = paddock.tool(tool, with(args.clone(), json!({"offset": offset})));
        let page = answer.assert_clean()["output"].clone();
        assert!(page.to_string().len() <= limit, "{page}");
        offset = page["nextOffset"].clone();
        assert_eq!(page["truncated"], !offset.is_null());
        pages.push(page);
    }
    pages
}

fn joined(pages: &[Value]) -> String {
    pages.iter().map(|page| page["content"].as_str().unwrap()).collect()
}

#[test]
fn files_are_read_listed_searched_and_inspected() {
    let paddock = Supervisor::start("{}");
    paddock.scratch.write("workspace/notes.txt", "one\r\n沙箱 two\r\n");
    paddock.scratch.write("workspace/src/main.rs", "fn two() {}\n");
    paddock.scratch.write("workspace/.git/packed", "two\n");
    paddock.scratch.write("workspace/blob", b"\0two\n");
    symlink("/etc/passwd", paddock.workspace.join("link")).unwrap();

    assert_eq!(
        read(&paddock, "notes.txt").assert_clean()["output"]["content"],
        "one\r\n沙箱 two\r\n"
    );
    let part = paddock.tool("read_file", json!({"path": "src/main.rs", "offset": 3, "limit": 3}));
    assert_eq!(
        (&part["output"]["content"], &part["output"]["nextOffset"]),
        (&json!("two"), &json!(6))
    );

    let top = paddock.tool("list_files", json!({"path": "."}));
    let entries = &top.assert_clean()["output"]["entries"];
    assert_eq!(column(entries, "name"), [".git", "blob", "link", "notes.txt", "src"]);
    assert_eq!(column(entries, "type"), ["directory", "file", "symlink", "file", "directory"]);
    assert_eq!(entries[1]["size"], 5);
    let all = paddock.tool("list_files", json!({"path": paddock.workspace, "recursive": true}));
    assert!(column(&all.assert_clean()["output"]["entries"], "name").contains(&"src/main.rs"));

    let search = |more| {
        let answer =
            paddock.tool("search_files", with(json!({"path": ".", "pattern": "two"}), more));
        answer.assert_clean()["output"]["matches"].clone()
    };
    assert_eq!(column(&search(json!({})), "path"), ["notes.txt", "src/main.rs"]);
    assert_eq!(
        search(json!({"pattern": "two$"})),
        json!([{"path": "notes.txt", "line": 2, "text": "沙箱 two"}])
    );
    for more in [json!({"glob": "*.rs"}), json!({"glob": "src/**"}), json!({"path": "src/main.rs"})]
    {
        assert_eq!(column(&search(more), "path"), ["src/main.rs"]);
    }

    let stat = paddock.tool("stat_file", json!({"path": "blob"}));
    assert_eq!(
        (&stat.assert_clean()["output"]["type"], &stat["output"]["size"]),
        (&json!("file"), &json!(5))
    );
}

#[test]
fn large_files_page_within_the_output_limit_and_join_up_exactly() {
    let paddock = Supervisor::with_sandbox("resources: { maxOutputSize: '4KB' }");
    let text = "沙箱🔒 \"quoted\"\u{1}\n".repeat(700);
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let marked = format!("\u{feff}{text}").into_bytes();
    for saved in
        [text.clone().into_bytes(), marked, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        paddock.scratch.write("workspace/big", saved);
        let read = pages(&paddock, "read_file", json!({"path": "big"}), 4096);
        assert!(read.len() > 3 && joined(&read) == text);
    }

    let bytes: Vec<u8> = (0..=255).cycle().take(10_000).collect();
    paddock.scratch.write("workspace/binary", &bytes);
    let read = pages(&paddock, "read_file", json!({"path": "binary", "encoding": "base64"}), 4096);
    assert_eq!(BASE64_STANDARD.decode(joined(&read)).unwrap(), bytes);
    assert_eq!(super::read(&paddock, "binary").assert_clean()["output"]["lossy"], true);

    paddock.scratch.write("workspace/small", "a沙🔒");
    assert_eq!(
        joined(&pages(&paddock, "read_file", json!({"path": "small", "limit": 1}), 4096)),
        "a沙🔒"
    );
    let past = paddock.tool("read_file", json!({"path": "small", "offset": 999}));
    assert_eq!(past.assert_clean()["output"]["content"], "");
}

#[test]
fn long_listings_and_searches_page() {
    let paddock = Supervisor::with_sandbox("resources: { maxOutputSize: '4KB' }");
    let files: Vec<_> = (0..300).map(|n| format!("file-{n:03}")).collect();
    for name in &files {
        paddock.scratch.write(&format!("workspace/{name}"), "needle\n");
    }
    let listed = pages(&paddock, "list_files", json!({"path": "."}), 4096);
    assert_eq!(
        listed.iter().flat_map(|page| column(&page["entries"], "name")).collect::<Vec<_>>(),
        files
    );

    paddock.scratch.write("workspace/file-000", format!("needle{}\n", "长".repeat(50_000)));
    let found = pages(&paddock, "search_files", json!({"path": ".", "pattern": "needle"}), 4096);
    assert_eq!(
        found.iter().flat_map(|page| column(&page["matches"], "path")).collect::<Vec<_>>(),
        files
    );
    assert_eq!(found[0]["matches"][0]["truncated"], true);
}

#[test]
fn a_failure_names_its_errno_and_nothing_hangs() {
    let paddock = Supervisor::start("{}");
    paddock.sh("mkfifo pipe && ln -s loop loop && echo x > file").assert_clean();
    for (path, errno) in
        [(".", "EISDIR"), ("loop", "ELOOP"), ("file/x", "ENOTDIR"), ("/dev/zero", "EINVAL")]
    {
        assert_errno(&read(&paddock, path), errno);
        assert_errno(&write(&paddock, path, "x"), errno);
    }
    assert_errno(&read(&paddock, "absent"), "ENOENT");
    assert_errno(&read(&paddock, "pipe"), "EINVAL");
    assert_errno(&read(&paddock, "a\0b"), "EINVAL");
    assert_errno(&write(&paddock, "pipe", "x"), "ENXIO");
    assert_errno(&paddock.tool("list_files", json!({"path": "pipe"})), "ENOTDIR");
    paddock.tool("search_files", json!({"path": ".", "pattern": "x"})).assert_clean();
    for args in
        [json!({"path": ".", "pattern": "("}), json!({"path": ".", "pattern": "x", "glob": "["})]
    {
        paddock.tool("search_files", args).assert_error("invalid_request");
    }
}

#[test]
fn paddock_call_prints_the_result_line() {
    let paddock = Supervisor::start("{}");
    let call = |tool, args| {
        let ran = run(&mut paddock.paddock(&["call", tool, args]));
        (ran.code, Answer(serde_json::from_str::<Value>(&ran.stdout).unwrap()))
    };
    let payload = |answer: Answer| Answer(answer.get("payload").unwrap_or(&answer).clone());
    assert_eq!(call("write_file", r#"{"path":"a","content":"hello"}"#).0, 0);
    assert_eq!(payload(call("read_file", r#"{"path":"a"}"#).1)["output"]["content"], "hello");
    let (code, refused) = call("read_file", r#"{"path":"/etc/passwd"}"#);
    assert_eq!(code, 125);
    assert_only(&payload(refused), "filesystem.outside", "/etc/passwd");
}
