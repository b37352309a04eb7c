use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::verify::{Intact, Tampering, verify};
use super::*;
use crate::mask::Detectors;
use crate::protocol::{Stream, ToolCall, ToolResult};

const SETTINGS: AuditSettings =
    AuditSettings { sync: false, max_file_size: None, retention: None, excerpt_size: 64 };

struct Log(TempDir);

impl Log {
    fn with(records: usize) -> Log {
        let log = Log(tempfile::tempdir().unwrap());
        log.add(records, SETTINGS);
        log
    }

    fn open(&self, settings: AuditSettings) -> Audit {
        Audit::open(self.0.path(), settings).unwrap()
    }

    /// As a supervisor that starts, records and ends.
    fn add(&self, records: usize, settings: AuditSettings) {
        let audit = self.open(settings);
        (0..records).for_each(|_| audit.policy(PolicyCause::Reload, "digest", None).unwrap());
    }

    fn folder(&self) -> PathBuf {
        files::folder(self.0.path())
    }

    fn current(&self) -> PathBuf {
        self.folder().join(files::CURRENT)
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let text = fs::read_to_string(self.current()).unwrap();
        let mut lines = text.split_inclusive('\n').map(str::to_owned).collect();
        change(&mut lines);
        fs::write(self.current(), lines.concat()).unwrap();
    }

    fn verify(&self) -> Result<Intact, Tampering> {
        verify(&self.folder(), None).unwrap()
    }

    fn last(&self) -> Value {
        let text = fs::read_to_string(self.current()).unwrap();
        serde_json::from_str(text.lines().last().unwrap()).unwrap()
    }

    fn trail(&self, args: Value) -> Trail {
        let args = args.as_object().unwrap().clone();
        let call = ToolCall { tool: "execute_command".into(), args, ..Default::default() };
        let client = Client { uid: 0, pid: None };
        let caller = Caller { client, agent: Some("a"), session: None, policy: "digest" };
        self.open(SETTINGS).call(caller, &call, &Detectors::default())
    }
}

#[test]
fn a_change_to_any_byte_names_its_record() {
    let log = Log::with(3);
    let original = fs::read(log.current()).unwrap();
    for index in 0..original.len() {
        let record = 1 + original[..index].iter().filter(|&&byte| byte == b'\n').count() as u64;
        for bit in [1, 0x20] {
            let mut changed = original.clone();
            changed[index] ^= bit;
            fs::write(log.current(), changed).unwrap();
            let found = log.verify();
            let named = matches!(found, Err(Tampering::Altered { seq, .. }) if seq == record);
            assert!(named, "byte {index}: {found:?}");
        }
    }
}

#[test]
fn each_kind_of_tampering_is_told_apart() {
    type Edit = fn(&mut Vec<String>);
    let cases: [(Edit, &str); 6] = [
        (|lines| drop(lines.remove(2)), "record 3 is missing"),
        (|lines| drop(lines.remove(0)), "record 1 is missing"),
        (|lines| lines.swap(1, 3), "record 2 was reordered"),
        (|lines| lines.swap(0, 3), "record 1 was reordered"),
        (|lines| lines.insert(3, lines[1].clone()), "record 2 is repeated"),
        (|lines| lines[4] = format!("{}\n", &lines[4][..50]), "record 5 was altered"),
    ];
    for (edit, expected) in cases {
        let log = Log::with(5);
        log.edit(edit);
        let said = log.verify().unwrap_err().to_string();
        assert!(said.starts_with(expected), "{said}");
    }
}

#[test]
fn a_record_that_was_hashed_again_is_caught_by_the_next() {
    let log = Log::with(3);
    log.edit(|lines| {
        let first = chain::Link::parse(lines[0].trim_end().as_bytes()).unwrap().head;
        let (forged, _) = first.extend(SystemTime::now(), br#"{"event":"policy"}"#);
        lines[1] = String::from_utf8(forged).unwrap();
    });
    assert!(matches!(log.verify(), Err(Tampering::Altered { seq: 2, .. })));
}

#[test]
fn a_line_torn_anywhere_is_not_tampering_and_the_chain_goes_on() {
    let log = Log::with(2);
    let original = fs::read(log.current()).unwrap();
    for length in original.len() / 2 + 1..original.len() - 1 {
        fs::write(log.current(), &original[..length]).unwrap();
        assert!(log.verify().unwrap().torn.is_some(), "{length}");
        log.add(1, SETTINGS);
        assert!(matches!(log.verify(), Ok(Intact { records: 3, torn: None, .. })));
    }
}

#[test]
fn a_known_head_shows_a_cut_tail_even_after_the_log_has_grown_again() {
    let log = Log::with(5);
    let head = Some(log.verify().unwrap().head);
    assert!(verify(&log.folder(), head).unwrap().is_ok());
    log.edit(|lines| lines.truncate(3));
    assert_eq!(verify(&log.folder(), head).unwrap(), Err(Tampering::Cut { seq: 4, known: 5 }));
    let audit = log.open(SETTINGS);
    (0..3).for_each(|_| audit.policy(PolicyCause::Start, "other", None).unwrap());
    assert_eq!(verify(&log.folder(), head).unwrap(), Err(Tampering::Rewritten { seq: 5 }));
}

#[test]
fn removing_the_file_under_a_running_supervisor_shows() {
    let log = Log::with(0);
    let audit = log.open(SETTINGS);
    audit.policy(PolicyCause::Start, "digest", None).unwrap();
    fs::remove_file(log.current()).unwrap();
    audit.policy(PolicyCause::Reload, "digest", None).unwrap();
    assert!(matches!(log.verify(), Err(Tampering::Missing { seq: 1, .. })));
}

#[test]
fn several_writers_keep_one_chain_across_rotation() {
    let log = Log::with(0);
    std::thread::scope(|scope| {
        for size in [2000, 3000, 4000] {
            let log = &log;
            scope.spawn(move || {
                log.add(30, AuditSettings { max_file_size: Some(size), ..SETTINGS })
            });
        }
    });
    assert_eq!(log.verify().unwrap().records, 90);
    let finished = files::finished(&log.folder()).unwrap();
    assert!(finished.iter().all(|file| fs::metadata(&file.path).unwrap().len() <= 4000));
    fs::remove_file(&finished[1].path).unwrap();
    let first_lost = finished[0].last_seq + 1;
    assert!(matches!(log.verify(), Err(Tampering::Missing { seq, .. }) if seq == first_lost));
}

#[test]
fn expired_files_are_accounted_for_and_removed_ones_are_not() {
    let log = Log::with(0);
    log.add(20, AuditSettings { max_file_size: Some(1000), ..SETTINGS });
    let finished = files::finished(&log.folder()).unwrap();
    for file in &finished[..2] {
        fs::File::open(&file.path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    log.open(AuditSettings { retention: Some(Duration::from_secs(3600)), ..SETTINGS }).tidy();
    assert!(!finished[1].path.exists());
    assert_eq!(log.verify().unwrap().records, 21 - finished[1].last_seq);
    fs::remove_file(&finished[2].path).unwrap();
    let first_lost = finished[1].last_seq + 1;
    assert!(matches!(log.verify(), Err(Tampering::Missing { seq, .. }) if seq == first_lost));
}

#[test]
fn secrets_are_masked_where_the_excerpt_cuts_them_in_base64_and_by_name() {
    use base64::Engine;
    let text = format!("{} ghp_{}", "x".repeat(50), "A1".repeat(18));
    let content = base64::engine::general_purpose::STANDARD.encode(&text);
    let env = json!({"DB_PASSWORD": "hunter2", "LANG": "C"});
    let log = Log::with(0);
    let mut trail = log.trail(json!({"content": content, "encoding": "base64", "env": env}));
    text.as_bytes().chunks(7).for_each(|chunk| trail.output(Stream::Stdout, chunk));
    let output = Some(crate::protocol::Output::Command(Default::default()));
    trail.finish(&ToolResult { output, ..Default::default() }).unwrap();
    let (record, expected) = (log.last(), format!("{} [SECRET][+27 bytes]", "x".repeat(50)));
    assert_eq!(record["args"]["content"], expected);
    assert_eq!(record["output"]["stdout"], expected);
    assert_eq!(record["args"]["env"], json!({"DB_PASSWORD": "[SECRET]", "LANG": "C"}));
}

#[test]
fn a_huge_argument_is_bounded_and_crowds_out_no_other() {
    let log = Log::with(0);
    let args = json!({"argv": vec![""; 200_000], "cwd": "x".repeat(1 << 20), "command": "ls"});
    log.trail(args).start(&[]).unwrap();
    assert!(fs::metadata(log.current()).unwrap().len() < 600 << 10);
    assert_eq!(log.last()["args"]["command"], "ls");
}
