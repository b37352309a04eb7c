//! Reading a `tool-result`.

use serde_json::Value;

/// The payload of a `tool-result`. Index it as JSON for what has no method.
#[derive(Clone, Debug)]
pub struct Answer(pub Value);

impl std::ops::Deref for Answer {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Answer {
    pub fn stdout(&self) -> &str {
        self["output"]["stdout"].as_str().unwrap_or_default()
    }

    pub fn stderr(&self) -> &str {
        self["output"]["stderr"].as_str().unwrap_or_default()
    }

    /// The error's message; empty on success.
    pub fn message(&self) -> &str {
        self["error"]["message"].as_str().unwrap_or_default()
    }

    /// The rule and target of each violation.
    pub fn violations(&self) -> Vec<(&str, &str)> {
        let list = self["violations"].as_array().expect("violations is a list");
        list.iter().map(|v| (v["rule"].as_str().unwrap(), v["target"].as_str().unwrap())).collect()
    }

    /// The call succeeded with no violation.
    #[track_caller]
    pub fn assert_clean(&self) -> &Answer {
        assert!(self["success"] == true && self.violations().is_empty(), "not clean: {}", self.0);
        self
    }

    /// The call failed with `code`.
    #[track_caller]
    pub fn assert_error(&self, code: &str) -> &Answer {
        assert!(self["success"] == false && self["error"]["code"] == code, "no {code}: {}", self.0);
        self
    }

    /// The call has a violation of `rule`, which is returned.
    #[track_caller]
    pub fn assert_rule(&self, rule: &str) -> &Value {
        let found = self.violations().iter().position(|found| found.0 == rule);
        let Some(index) = found else { panic!("no {rule}: {}", self.0) };
        &self["violations"][index]
    }

    /// The call has a violation of `rule` on `target`, which is returned.
    #[track_caller]
    pub fn assert_violation(&self, rule: &str, target: &str) -> &Value {
        let found = self.violations().iter().position(|&found| found == (rule, target));
        let Some(index) = found else { panic!("no {rule} on {target}: {}", self.0) };
        &self["violations"][index]
    }
}
