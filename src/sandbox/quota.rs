//! The reports of quotas that were reached.

use std::time::Duration;

use crate::protocol::{Rule, Violation};

fn reached(rule: Rule, operation: &str, limit: String, what: &str) -> Violation {
    Violation::new(
        rule,
        operation,
        &limit,
        format!("Resource limit reached: {what} {limit}"),
        format!("raise {rule}"),
    )
}

/// The report of a call that ran out of time.
pub fn time(limit: Duration) -> Violation {
    reached(
        Rule::MaxExecutionTime,
        "run",
        humantime::format_duration(limit).to_string(),
        "the call ran longer than",
    )
}

/// The report of a call that printed too much.
pub fn output(limit: u64, hint: &str) -> Violation {
    let what = "the call's output was larger than";
    Violation { hint: hint.into(), ..reached(Rule::MaxOutputSize, "write", size(limit), what) }
}

pub(crate) fn memory(limit: u64) -> Violation {
    reached(Rule::MaxMemory, "allocate", size(limit), "the call needed more memory than")
}

fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 20) {
        format!("{}MB", bytes >> 20)
    } else {
        format!("{bytes} bytes")
    }
}

pub(crate) fn processes(limit: u64, refused: u64) -> Violation {
    let what = "the call tried to have more processes and threads than";
    Violation { count: refused, ..reached(Rule::MaxProcesses, "fork", limit.to_string(), what) }
}
