//! Prints the records that match a filter, one at a time.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use clap::builder::PossibleValuesParser;

use super::entry::{Entry, write_row};
use super::files::{self, Reader};
use super::summary::Summary;
use super::tags::Tags;
use super::{AuditError, at};
use crate::wire::Rule;

/// How often `--follow` looks for new records.
const PAUSE: Duration = Duration::from_millis(200);
const VERDICTS: [&str; 10] = [
    "success",
    "sandbox_violation",
    "command_failed",
    "tool_failed",
    "approval_required",
    "approval_denied",
    "cancelled",
    "invalid_request",
    "busy",
    "sandbox_unavailable",
];

/// Which records to show. All conditions must hold.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Filter {
    /// Only this agent's calls.
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only this session's calls: its whole key, or a sessionKey, conversationId or senderId in it.
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Only calls that broke this rule, or a rule of this group.
    #[arg(long, value_name = "RULE", value_parser = rule_names(), hide_possible_values = true)]
    rule: Option<String>,
    /// Only calls that ended so: success, or an error's code such as sandbox_violation.
    #[arg(long, value_name = "VERDICT", value_parser = VERDICTS, hide_possible_values = true)]
    verdict: Option<String>,
    /// Only records from this time on: 2025-03-01, 2025-03-01T09:30:00+08:00, or an age such as 2h.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<String>,
    /// Only records before this time.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<String>,
    /// Goes on to print records as they are written.
    #[arg(long, short, conflicts_with_all = ["until", "summary"])]
    follow: bool,
    /// Counts calls by agent and verdict, and violations by agent and rule.
    #[arg(long)]
    summary: bool,
}

fn rule_names() -> PossibleValuesParser {
    let rules = Rule::ALL.iter().map(|rule| rule.name());
    PossibleValuesParser::new(rules.chain(["filesystem", "network", "resources"]))
}

/// Spells a time as records do, so that the two compare as text. Without an offset it is UTC.
pub(crate) fn parse_time(text: &str) -> Result<String, &'static str> {
    let time = match humantime::parse_duration(text) {
        Ok(age) => Some(SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)),
        Err(_) => parse_date(text),
    };
    let time =
        time.ok_or("give a date (2025-03-01), a time (2025-03-01T09:30:00Z) or an age (2h)")?;
    let latest = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    Ok(humantime::format_rfc3339_millis(time.clamp(SystemTime::UNIX_EPOCH, latest)).to_string())
}

fn parse_date(text: &str) -> Option<SystemTime> {
    let sign = text.rfind(['+', '-']).filter(|&index| index > "2025-03-01".len());
    let (local, offset) = text.split_at(sign.unwrap_or(text.len()));
    let local = local.trim_end_matches('Z');
    let omitted = "2025-03-01T00:00:00".get(local.len().max(10)..).unwrap_or_default();
    let time = humantime::parse_rfc3339_weak(&format!("{local}{omitted}")).ok()?;
    if offset.is_empty() {
        return Some(time);
    }
    let (hours, minutes) = offset[1..].split_once(':')?;
    let shift = humantime::parse_duration(&format!("{hours}h {minutes}m")).ok()?;
    if offset.starts_with('+') { time.checked_sub(shift) } else { time.checked_add(shift) }
}

impl Filter {
    /// Gives `take` each record that matches, with its line, and counts the lines that are not records.
    fn read(
        &self,
        reader: &mut Reader,
        folder: &Path,
        mut take: impl FnMut(&Entry, &[u8]) -> std::io::Result<()>,
    ) -> Result<u64, AuditError> {
        let session = self.session.as_deref().map(|given| SessionPart::new(given, folder));
        let mut unreadable = 0;
        while let Some(line) = reader.next()? {
            match &Entry::parse(line.bytes) {
                // It is read again once it is whole.
                _ if line.unfinished && self.follow => {}
                Some(entry) if self.admits(entry, session.as_ref()) => {
                    take(entry, line.bytes).map_err(at("print", folder))?;
                }
                Some(_) => {}
                None => unreadable += 1,
            }
        }
        Ok(unreadable)
    }

    fn admits(&self, entry: &Entry, session: Option<&SessionPart>) -> bool {
        let broke = |rule: &String| {
            let named = |name: &str| name == rule || name.split('.').next() == Some(rule);
            entry.violations.iter().any(|broken| named(&broken.rule))
        };
        (self.agent.is_none() || self.agent == entry.agent)
            && session.is_none_or(|part| entry.session.as_ref().is_some_and(|key| part.is_in(key)))
            && self.verdict.as_ref().is_none_or(|verdict| entry.verdict == *verdict)
            && self.rule.as_ref().is_none_or(broke)
            && self.since.as_ref().is_none_or(|since| *entry.time >= **since)
            && self.until.as_ref().is_none_or(|until| *entry.time < **until)
    }
}

/// What `--session` gave, in each spelling that a key may hold.
struct SessionPart<'a> {
    given: &'a str,
    escaped: String,
    tag: Option<String>,
}

impl<'a> SessionPart<'a> {
    fn new(given: &'a str, folder: &Path) -> Self {
        let escaped = given.replace('%', "%25").replace('/', "%2F");
        SessionPart { given, tag: Tags::read(folder).ok().map(|tags| tags.of(&escaped)), escaped }
    }

    fn is_in(&self, key: &str) -> bool {
        let tagged = |part: &str| self.tag.as_ref().is_some_and(|tag| part.ends_with(tag));
        // The client's uid, the agent and the kind of key come first.
        key == self.given || key.split('/').skip(3).any(|part| part == self.escaped || tagged(part))
    }
}

/// Writes the matching records, and gives the number of lines that were not records.
pub(super) fn show(
    folder: &Path,
    filter: &Filter,
    json: bool,
    out: &mut impl Write,
) -> Result<u64, AuditError> {
    let mut reader = Reader::open(folder)?;
    let mut summary = filter.summary.then(Summary::default);
    if !json && summary.is_none() {
        let heading = ["SEQ", "TIME", "AGENT", "TOOL", "VERDICT", "DETAIL"];
        write_row(out, heading).map_err(at("print", folder))?;
    }
    loop {
        let unreadable = filter.read(&mut reader, folder, |entry, line| match &mut summary {
            Some(summary) => {
                summary.add(entry);
                Ok(())
            }
            None if json => out.write_all(line).and_then(|()| out.write_all(b"\n")),
            None => entry.write(out),
        })?;
        let ended = summary.iter().try_for_each(|summary| summary.write(json, out));
        ended.and_then(|()| out.flush()).map_err(at("print", folder))?;
        if !filter.follow {
            return Ok(unreadable);
        }
        std::thread::sleep(PAUSE);
        reader = reader.reopened(folder)?;
    }
}

/// Gives `take` the record of each call that had a violation.
pub(crate) fn each_refused(
    state_dir: &Path,
    agent: Option<String>,
    since: Option<String>,
    mut take: impl FnMut(&Entry),
) -> Result<(), AuditError> {
    let (folder, filter) = (files::folder(state_dir), Filter { agent, since, ..Filter::default() });
    let take = |entry: &Entry, _: &[u8]| {
        if !entry.violations.is_empty() {
            take(entry);
        }
        Ok(())
    };
    filter.read(&mut Reader::open(&folder)?, &folder, take).map(drop)
}

#[cfg(test)]
mod tests {
    use super::parse_time;

    #[test]
    fn times_are_taken_as_people_type_them() {
        for (given, meant) in [
            ("2025-03-01", "2025-03-01T00:00:00.000Z"),
            ("2025-03-01 09:30", "2025-03-01T09:30:00.000Z"),
            ("2025-03-01T09:30:05.25Z", "2025-03-01T09:30:05.250Z"),
            ("2025-03-01T09:30:00+08:00", "2025-03-01T01:30:00.000Z"),
            ("2025-03-01T09:30:00-05:30", "2025-03-01T15:00:00.000Z"),
            ("900y", "1970-01-01T00:00:00.000Z"),
        ] {
            assert_eq!(parse_time(given).as_deref(), Ok(meant));
        }
        for given in ["", "yesterday", "2025-13-01", "2025-03-01T09:30:00+", "二〇二五年三月一日"]
        {
            assert!(parse_time(given).is_err(), "{given}");
        }
    }
}
