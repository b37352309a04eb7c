//! Reading the log's violations, and printing or applying their fixes.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};

use super::merge::{Suggestion, Suggestions, is_within, rank};
use crate::audit::{self, parse_time};
use crate::operator::{Error, PolicyOption, edit, entries, get, key, say, say_json};
use crate::wire::{DEFAULT_STATE_DIR, Fix, abridged, quoted};

/// Which violations to take, and what to do with their fixes.
#[derive(Args)]
pub struct Suggest {
    /// Only this agent's violations
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only those from this time on: 2025-03-01, 2025-03-01T09:30:00+08:00, or an age such as 1d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<String>,
    /// Ask about each change, and make it on a yes
    #[arg(long)]
    apply: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "apply")]
    json: bool,
    /// The supervisor's state directory
    #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE_DIR)]
    state_dir: PathBuf,
    #[command(flatten)]
    policy: PolicyOption,
}

impl Suggest {
    pub(in crate::operator) fn run(&self) -> Result<(), Error> {
        let policy = self.policy.load()?;
        let in_force = policy.show(None).filter(|_| !policy.is_fallback()).unwrap_or_default();
        let agents = policy.agents().iter();
        let mut workspaces: BTreeSet<_> = agents.filter_map(|it| it.workspace.clone()).collect();
        let (mut all, mut unfixed) = (Suggestions::default(), 0);
        audit::each_refused(&self.state_dir, self.agent.clone(), self.since.clone(), |call| {
            workspaces.extend(call.workspace.iter().map(PathBuf::from));
            for broken in &call.violations {
                match broken.fix.as_ref().map(|fix| &fix.arguments[..]) {
                    Some([_, verb, key, value]) if !is_in_force(&in_force, key, value) => {
                        all.add([verb, key, value], call.agent.as_deref(), broken);
                    }
                    Some(_) => {}
                    None => unfixed += 1,
                }
            }
        })?;
        let all = all.merged(&workspaces, writable(&in_force));
        if self.json {
            return say_json(
                &json!({"suggestions": all.iter().map(as_json).collect::<Vec<_>>(), "withoutFix": unfixed}),
            );
        }
        for suggestion in &all {
            self.show(suggestion)?;
            if self.apply && confirmed()? {
                let Suggestion { verb, key, value, .. } = suggestion;
                let change = if verb == "add" { entries::add } else { edit::run };
                change(&self.policy, key, value)?;
            }
        }
        if all.is_empty() {
            say("# nothing to suggest")?;
        }
        match unfixed {
            0 => Ok(()),
            _ => say(format!(
                "# {} with no fix: see `paddockd audit show --summary`",
                counted(unfixed)
            )),
        }
    }

    /// A comment and a command, so that the whole output is a script.
    fn show(&self, suggestion: &Suggestion) -> Result<(), Error> {
        let Suggestion { count, agents, example, .. } = suggestion;
        let agents = agents.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        say(format!(
            "# {} of agent {agents}, such as {}",
            counted(*count),
            abridged(example, 200)
        ))?;
        let option = |file: &Path| format!(" --config {}", quoted(&file.to_string_lossy()));
        let option = self.policy.config.as_deref().map(option).unwrap_or_default();
        say(format!("{}{option}", fix(suggestion)))
    }
}

fn fix(Suggestion { verb, key, value, .. }: &Suggestion) -> Fix {
    Fix { arguments: vec!["config".into(), verb.clone(), key.clone(), value.clone()] }
}

fn as_json(it: &Suggestion) -> Value {
    json!({"arguments": fix(it).arguments, "count": it.count, "agents": it.agents, "example": it.example})
}

fn counted(count: u64) -> String {
    format!("{count} violation{}", if count == 1 { "" } else { "s" })
}

/// Every agent's `allowedPaths`.
fn writable(policy: &Value) -> Vec<PathBuf> {
    let agents = policy["agents"]["list"].as_array().into_iter().flatten();
    let lists = agents.filter_map(|it| it["sandbox"]["filesystem"]["allowedPaths"].as_array());
    lists.flatten().filter_map(Value::as_str).map(PathBuf::from).collect()
}

/// Whether the policy has been given that much since.
fn is_in_force(policy: &Value, key: &str, value: &str) -> bool {
    let writable = key.replace(".readOnlyPaths", ".allowedPaths");
    if writable != key && is_in_force(policy, &writable, value) {
        return true;
    }
    match key::parse(key).ok().and_then(|names| get::find(policy, &names).ok()) {
        Some(Value::Array(list)) => list.iter().any(|it| match it {
            Value::String(it) => is_within(value, it),
            port => value.parse().is_ok_and(|it: Value| it == *port),
        }),
        // It stands for a list of everything.
        Some(Value::Bool(true)) => true,
        Some(now) => {
            let now = now.as_str().map_or_else(|| now.to_string(), String::from);
            now == value || rank(key, value).is_some_and(|wanted| rank(key, &now) >= Some(wanted))
        }
        None => false,
    }
}

/// Anything but a yes is a no, the end of the input too.
fn confirmed() -> Result<bool, Error> {
    let mut answer = String::new();
    io::stderr()
        .write_all(b"Make this change? [y/N] ")
        .and_then(|()| io::stdin().read_line(&mut answer))
        .map_err(Error::at("ask"))?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
