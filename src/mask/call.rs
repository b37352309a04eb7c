//! Which parts of a call are restored, and which parts of a result are masked.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value};

use super::masker::into_text;
use super::{MaskError, Masker};
use crate::protocol::{Output, ToolResult};

impl Masker {
    /// Restores placeholders in every argument of a call, base64 content included.
    pub fn unmask_args(&self, args: &mut Map<String, Value>) -> Result<(), MaskError> {
        if !self.is_on() {
            return Ok(());
        }
        let is_base64 = args.get("encoding").is_some_and(|encoding| encoding == "base64");
        for (name, value) in args {
            let encoded = is_base64 && name == "content";
            for text in strings(value) {
                // Content that is not base64 is left for the tool to refuse.
                *text = match encoded.then(|| BASE64.decode(&*text)) {
                    Some(Ok(bytes)) => BASE64.encode(self.unmask_bytes(&bytes)?),
                    _ => into_text(self.unmask_bytes(text.as_bytes())?),
                };
            }
        }
        Ok(())
    }

    /// Masks all that a result takes from the tool or its arguments.
    pub fn mask_result(&self, result: &mut ToolResult) {
        if !self.is_on() {
            return;
        }
        match &mut result.output {
            Some(Output::Command(output)) => {
                for text in [&mut output.stdout, &mut output.stderr] {
                    let mut stream = self.output_stream();
                    let mut masked = stream.push(text.as_bytes());
                    // Output that was cut may end in the first part of a value.
                    if !output.truncated {
                        masked.append(&mut stream.finish());
                    }
                    *text = into_text(masked);
                }
            }
            Some(Output::Fields(fields)) => self.mask_fields(fields),
            None => {}
        }
        let violations = result.violations.iter_mut();
        let messages = violations
            .flat_map(|violation| {
                [&mut violation.target, &mut violation.message, &mut violation.hint]
            })
            .chain(result.error.iter_mut().map(|error| &mut error.message))
            .chain(result.hosts.iter_mut().map(|contact| &mut contact.host))
            .chain(result.sandbox.iter_mut().flat_map(|sandbox| &mut sandbox.warnings));
        messages.for_each(|text| *text = self.mask_text(text));
    }

    fn mask_fields(&self, fields: &mut Map<String, Value>) {
        let is_base64 = fields.get("encoding").is_some_and(|encoding| encoding == "base64");
        for (name, value) in fields {
            let encoded = is_base64 && name == "content";
            for text in strings(value) {
                *text = match encoded.then(|| BASE64.decode(&*text)) {
                    Some(Ok(bytes)) => BASE64.encode(self.mask_bytes(&bytes)),
                    _ => into_text(self.mask_bytes(text.as_bytes())),
                };
            }
        }
    }
}

/// Every string in `value`, at any depth.
fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
