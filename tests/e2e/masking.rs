//! Private data leaves as placeholders and comes back as itself.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Value, json};

use crate::support::*;

const PHONE: &str = "13812345678";
const VALUES: [&str; 5] =
    [PHONE, "11010519491231002X", "li@example.com", "4111111111111111", "EMP-1234"];
const RECORD: &str = "电话13812345678，身份证11010519491231002X，li@example.com 卡4111111111111111 工号EMP-1234 at 1700000000123\n";

fn policy(more: &str) -> String {
    format!(
        r#"{{ {more} agents: {{ list: [ {{ id: "plain" }}, {{ id: "care", default: true, sandbox: {{
            masking: {{ detectors: ["phone", "nationalId", "email", "bankCard", "secret"],
                        patterns: {{ staff: "\\bEMP-\\d{{4}}\\b" }} }} }} }} ] }} }}"#
    )
}

fn start() -> Supervisor {
    let supervisor = Supervisor::start(&policy(""));
    supervisor.scratch.write("workspace/record", RECORD);
    supervisor
}

fn in_session(supervisor: &Supervisor, key: &str, call: Value) -> Value {
    supervisor.in_workspace(with(call, json!({"sessionKey": key})))
}

fn call(supervisor: &Supervisor, key: &str, call: Value) -> Answer {
    supervisor.connect().call(in_session(supervisor, key, call))
}

fn tool(supervisor: &Supervisor, name: &str, args: Value) -> Answer {
    call(supervisor, "a", json!({"tool": name, "args": args}))
}

/// Sends `mask` or `unmask`.
fn ask(mut client: Client, kind: &str, key: &str, text: &str) -> String {
    client.send(kind, json!({"text": text, "sessionKey": key}));
    client.expect(&format!("{kind}ed"))["text"].as_str().unwrap().to_owned()
}

fn mask(supervisor: &Supervisor, text: &str) -> String {
    ask(supervisor.connect(), "mask", "a", text)
}

#[track_caller]
fn assert_masked(text: &str) {
    assert!(!VALUES.iter().any(|value| text.contains(value)), "{text}");
}

/// Reads streamed output until it ends with `end`.
fn read_until(client: &mut Client, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes
            .extend(BASE64.decode(client.expect("tool-output")["data"].as_str().unwrap()).unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

fn type_in(client: &mut Client, id: &str, text: &str) {
    client.send("tool-input", json!({"toolCallId": id, "data": BASE64.encode(text)}));
}

#[test]
fn output_files_names_and_violations_get_the_same_placeholders() {
    let supervisor = start();
    let masked = mask(&supervisor, RECORD);
    assert_masked(&masked);
    for kept in
        ["电话[PHONE_", "证[NATIONAL_ID_", "[EMAIL_", "卡[BANK_CARD_", "号[STAFF_", "1700000000123"]
    {
        assert!(masked.contains(kept), "{masked}");
    }
    let printed = call(&supervisor, "a", shell("cat record; cat record >&2"));
    assert_eq!((printed.stdout(), printed.stderr()), (&*masked, &*masked));
    assert_eq!(
        tool(&supervisor, "read_file", json!({"path": "record"}))["output"]["content"],
        masked
    );
    let found = tool(&supervisor, "search_files", json!({"path": ".", "pattern": "电话"}));
    assert_eq!(found["output"]["matches"][0]["text"], masked.trim_end());

    let phone = mask(&supervisor, PHONE);
    supervisor.scratch.write(&format!("workspace/people/{PHONE}"), "");
    let listed = tool(&supervisor, "list_files", json!({"path": "people"}));
    assert_eq!(listed["output"]["entries"][0]["name"], phone);
    let outside = supervisor.scratch.write(PHONE, "");
    let refused = call(&supervisor, "a", shell(&format!("cat {}", outside.display())));
    refused.assert_violation("filesystem.outside", &supervisor.scratch.at(&phone));
    assert_masked(&refused.to_string());

    let plain = call(&supervisor, "a", with(shell("cat record"), json!({"agentId": "plain"})));
    assert_eq!(plain.stdout(), RECORD);
}

#[test]
fn a_read_edit_write_cycle_loses_nothing_across_a_restart() {
    let mut supervisor = start();
    let read = tool(&supervisor, "read_file", json!({"path": "record"}));
    let content = read["output"]["content"].as_str().unwrap();
    supervisor.signal(nix::sys::signal::Signal::SIGKILL);
    supervisor.restart();
    let edited = content.replace("电话", "手机");
    tool(&supervisor, "write_file", json!({"path": "record", "content": edited})).assert_clean();
    assert_eq!(
        supervisor.scratch.read("workspace/record").unwrap(),
        RECORD.replace("电话", "手机")
    );

    let phone = mask(&supervisor, PHONE);
    assert!(content.contains(&phone));
    let command = format!("echo {phone} $N $(cat) > used");
    let args = json!({"command": command, "env": {"N": phone}, "stdin": phone});
    tool(&supervisor, "execute_command", args).assert_clean();
    assert_eq!(
        supervisor.scratch.read("workspace/used").unwrap(),
        format!("{PHONE} {PHONE} {PHONE}\n")
    );
}

#[test]
fn a_placeholder_means_nothing_to_another_session_agent_or_client() {
    let supervisor =
        Supervisor::start(&policy(&format!(r#"clients: [{{ user: {USER}, agents: ["*"] }}],"#)));
    let phone = mask(&supervisor, PHONE);
    assert_eq!(ask(supervisor.connect(), "unmask", "a", &phone), PHONE);
    assert_ne!(ask(supervisor.connect(), "mask", "b", PHONE), phone);
    assert_eq!(ask(supervisor.connect(), "unmask", "b", &phone), phone);
    assert_eq!(ask(supervisor.connect_as(USER), "unmask", "a", &phone), phone);
    let write = shell(&format!("echo '{phone}' >> seen"));
    call(&supervisor, "b", write.clone()).assert_clean();
    call(&supervisor, "a", with(write.clone(), json!({"agentId": "plain"}))).assert_clean();
    supervisor.connect().call(supervisor.in_workspace(write)).assert_clean();
    assert_eq!(supervisor.scratch.read("workspace/seen").unwrap(), format!("{phone}\n").repeat(3));
}

#[test]
fn pages_that_cut_a_value_add_up_to_the_masked_file() {
    let supervisor = start();
    let masked = mask(&supervisor, RECORD);
    let utf16 = "\u{feff}".encode_utf16().chain(RECORD.encode_utf16()).flat_map(u16::to_le_bytes);
    supervisor.scratch.write("workspace/utf16", utf16.collect::<Vec<_>>());
    for (path, encoding) in [("record", "utf8"), ("record", "base64"), ("utf16", "utf8")] {
        let (mut joined, mut offset) = (Vec::new(), json!(0));
        while !offset.is_null() {
            let args = json!({"path": path, "encoding": encoding, "offset": offset, "limit": 14});
            let page = tool(&supervisor, "read_file", args)["output"].clone();
            assert!(page["before"].is_null() && page["after"].is_null(), "{page}");
            let content = page["content"].as_str().unwrap();
            joined.extend(if encoding == "utf8" {
                content.into()
            } else {
                BASE64.decode(content).unwrap()
            });
            offset = page["nextOffset"].clone();
        }
        assert_eq!(String::from_utf8(joined).unwrap(), masked, "{path} as {encoding}");
    }
    let args = json!({"path": "copy", "encoding": "base64", "content": BASE64.encode(&masked)});
    tool(&supervisor, "write_file", args).assert_clean();
    assert_eq!(supervisor.scratch.read("workspace/copy").unwrap(), RECORD);
}

#[test]
fn values_split_across_writes_are_masked_and_restored() {
    let supervisor = start();
    let phone = mask(&supervisor, PHONE);
    let mut client = supervisor.connect();
    let command = "printf 'to: 13812'; read x; echo 345678; head -n1 > typed; printf 13812345678";
    let id =
        client.start(in_session(&supervisor, "a", with(shell(command), json!({"stream": true}))));
    assert_eq!(read_until(&mut client, "to: "), "to: ");
    type_in(&mut client, &id, &format!("\n{}", &phone[..9]));
    assert_eq!(read_until(&mut client, "\n"), format!("{phone}\n"));
    type_in(&mut client, &id, &format!("{}\n", &phone[9..]));
    assert_eq!(read_until(&mut client, "]"), phone);
    client.result(&id).assert_clean();
    assert_eq!(supervisor.scratch.read("workspace/typed").unwrap(), format!("{PHONE}\n"));
}

#[test]
fn a_prompt_and_a_terminals_echo_arrive_without_more_output() {
    let supervisor = start();
    let mut client = supervisor.connect();
    let args = json!({"command": "printf name; read x; cat record", "pty": true});
    let call = json!({"tool": "execute_command", "args": args, "stream": true});
    let id = client.start(in_session(&supervisor, "a", call));
    read_until(&mut client, "name");
    for key in ["a", "1", "[", "P"] {
        type_in(&mut client, &id, key);
        assert_eq!(read_until(&mut client, key), key);
    }
    type_in(&mut client, &id, "\n");
    assert_masked(&read_until(&mut client, "1700000000123\r\n"));
    client.result(&id).assert_clean();
}

#[test]
fn questions_and_listings_show_placeholders() {
    let supervisor = start();
    let phone = mask(&supervisor, PHONE);
    supervisor.scratch.write(&format!("workspace/{PHONE}"), "");
    let mut client = supervisor.connect();
    let remove = with(shell(&format!("rm {phone}")), json!({"approvals": true}));
    let id = client.start(in_session(&supervisor, "a", remove));
    let question = client.expect("approval-request");
    assert!(question["what"].as_str().unwrap().contains(&phone), "{question}");
    client.send("ps", json!({}));
    assert_masked(&format!("{question}{}", client.expect("ps")));
    client
        .send("approval-response", json!({"approvalId": question["approvalId"], "approved": true}));
    client.result(&id).assert_clean();
    assert_eq!(supervisor.scratch.read(&format!("workspace/{PHONE}")), None);
}

#[test]
fn the_table_is_out_of_tools_reach_and_expires_with_the_session() {
    let supervisor = start();
    let phone = mask(&supervisor, PHONE);
    let holders = || {
        run(std::process::Command::new("grep").args(["-rl", PHONE]).arg(&supervisor.state)).stdout
    };
    let table = holders();
    assert_eq!(table.lines().count(), 1);
    let read = format!("cat {} ~/../masks/masks /tmp/../masks/masks", table.trim());
    assert_eq!(call(&supervisor, "a", shell(&read)).stdout(), "");

    supervisor.reload(&policy(r#"memory: { privateTtl: "1s" },"#));
    wait_until("the session expires", || holders().is_empty());
    assert_eq!(ask(supervisor.connect(), "unmask", "a", &phone), phone);
}
