//! The reports of quotas that the sandbox itself enforces.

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

pub(super) fn memory(limit: u64) -> Violation {
    let size = if limit.is_multiple_of(1 << 20) {
        format!("{}MB", limit >> 20)
    } else {
        format!("{limit} bytes")
    };
    reached(Rule::MaxMemory, "allocate", size, "the call needed more memory than")
}

pub(super) fn processes(limit: u64, refused: u64) -> Violation {
    let what = "the call tried to have more processes and threads than";
    Violation { count: refused, ..reached(Rule::MaxProcesses, "fork", limit.to_string(), what) }
}
