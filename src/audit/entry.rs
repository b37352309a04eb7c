//! A record as it is read back, and its row in the table.

use std::borrow::Cow;
use std::io::Write;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::wire::{Fix, printable};

/// The fields that the filter and the table use. Those that every call has are borrowed from its line.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entry<'a> {
    seq: u64,
    #[serde(borrow)]
    pub time: Cow<'a, str>,
    #[serde(borrow)]
    pub event: Cow<'a, str>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub workspace: Option<String>,
    #[serde(borrow)]
    tool: Cow<'a, str>,
    args: Map<String, Value>,
    #[serde(borrow)]
    pub verdict: Cow<'a, str>,
    pub violations: Vec<Broken>,
    cause: String,
    #[serde(borrow)]
    policy: Cow<'a, str>,
    error: Value,
    through: u64,
    reason: String,
    verdicts: Map<String, Value>,
    method: String,
    host: String,
    port: u16,
    path: String,
    secrets: Vec<String>,
    key: String,
    approver: String,
}

/// A violation, under a rule that this version need not know.
#[derive(Deserialize)]
pub(crate) struct Broken {
    pub rule: String,
    #[serde(default)]
    pub operation: String,
    pub target: String,
    pub fix: Option<Fix>,
}

pub(super) fn write_row(out: &mut impl Write, cells: [&str; 6]) -> std::io::Result<()> {
    let [seq, time, agent, tool, verdict, detail] = cells.map(printable);
    writeln!(out, "{seq:>7}  {time:24}  {agent:12}  {tool:16}  {verdict:19}  {detail}")
}

impl<'a> Entry<'a> {
    /// None if the line is not a record.
    pub(super) fn parse(line: &'a [u8]) -> Option<Entry<'a>> {
        serde_json::from_str(str::from_utf8(line).ok()?).ok()
    }

    pub(super) fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let (verdict, detail) = match &*self.event {
            "start" => ("started", self.summary()),
            "end" => (&*self.verdict, self.summary()),
            "policy" => match self.error.as_str() {
                Some(error) => ("policy refused", shorten(error)),
                None => ("policy", format!("{} {}", self.cause, self.policy)),
            },
            "request" => {
                let with =
                    self.secrets.iter().map(|name| format!(" [secret {name}]")).collect::<String>();
                (
                    &*self.verdict,
                    format!("{} {}{}{with}", self.method, self.host, shorten(&self.path)),
                )
            }
            "host" => (
                &*self.verdict,
                format!("connect to {}:{}, by {}", self.host, self.port, self.approver),
            ),
            "signature" => ("signature", format!("by the ssh-agent, with {}", self.key)),
            "session" => ("session", self.reason.clone()),
            "expired" => ("expired", format!("records up to {}", self.through)),
            "omitted" => {
                let counts =
                    self.verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}"));
                ("omitted", counts.collect::<Vec<_>>().join(", "))
            }
            other => (other, String::new()),
        };
        let agent = self.agent.as_deref().unwrap_or("-");
        let tool = if self.tool.is_empty() { "-" } else { &self.tool };
        write_row(out, [&self.seq.to_string(), &self.time, agent, tool, verdict, &detail])
    }

    /// What the call was about, and the first rule that it broke.
    fn summary(&self) -> String {
        let main = ["command", "argv", "path", "from", "query"];
        let subject = match main.iter().find_map(|&name| self.args.get(name)) {
            Some(Value::String(text)) => shorten(text),
            Some(other) => shorten(&other.to_string()),
            None => String::new(),
        };
        match self.violations.first() {
            Some(Broken { rule, target, .. }) => format!("[{rule} {}] {subject}", shorten(target)),
            None => subject,
        }
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
