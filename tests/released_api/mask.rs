use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use paddock::mask::{Detectors, InputStream, MAX_VALUE, MaskError, Masker, OutputStream, Tables};
use paddock::protocol::ToolResult;
use serde_json::{Map, Value};

use crate::check::{AutoTraits, implements, of};

fn detectors_type() {
    let _: fn(&Detectors) -> bool = Detectors::is_empty;
    let _: fn(&Detectors) -> Detectors = Detectors::with_secrets;
    let _: for<'a> fn(&Detectors, &'a str) -> Cow<'a, str> = Detectors::redact;
    let _: for<'a> fn(&Detectors, &'a [u8], usize) -> Cow<'a, [u8]> = Detectors::redact_head;
    implements!(Detectors: AutoTraits + Clone + Default);
}

fn masker_type() {
    let _: fn(&Masker, &mut Map<String, Value>) -> Result<(), MaskError> = Masker::unmask_args;
    let _: fn(&Masker, &mut ToolResult) = Masker::mask_result;
    let _: fn(&Masker) -> usize = Masker::margin;
    let _: for<'s> fn(&'s Masker) -> &'s Detectors = Masker::detectors;
    let _: fn(&Masker) -> bool = Masker::is_on;
    let _: fn(&Masker) -> OutputStream = Masker::output_stream;
    let _: fn(&Masker) -> InputStream = Masker::input_stream;
    let _: fn(&Masker, &str) -> String = Masker::mask_text;
    let _: fn(&Masker, &[u8]) -> Vec<u8> = Masker::mask_bytes;
    let _: fn(&Masker, &[u8], Range<usize>) -> Vec<u8> = Masker::mask_page;
    let _: fn(&Masker, &str) -> Result<String, MaskError> = Masker::unmask_text;
    let _: fn(&Masker, &[u8]) -> Result<Vec<u8>, MaskError> = Masker::unmask_bytes;
    implements!(Masker: AutoTraits + Clone + Default);
}

fn input_stream_type() {
    let _: fn(&mut InputStream, &[u8]) -> Result<Vec<u8>, MaskError> = InputStream::push;
    let _: fn(&mut InputStream) -> Vec<u8> = InputStream::finish;
    implements!(InputStream: AutoTraits);
}

fn output_stream_type() {
    let _: fn(&mut OutputStream, &[u8]) -> Vec<u8> = OutputStream::push;
    let _: fn(&mut OutputStream) -> Vec<u8> = OutputStream::finish;
    let _: fn(&OutputStream, bool) -> Option<Duration> = OutputStream::patience;
    implements!(OutputStream: AutoTraits);
}

const _: usize = MAX_VALUE;

fn mask_error_type(value: MaskError) {
    match &value {
        MaskError::Detector(field0) => of(field0).is::<String>(),
        MaskError::Pattern { name, reason } => {
            of(name).is::<String>();
            of(reason).is::<String>();
        }
        MaskError::Table(field0) => of(field0).is::<io::Error>(),
        MaskError::Unsaved => {}
    }
    implements!(MaskError: Send + Sync + Unpin + Debug + std::error::Error + Display);
}

fn tables_type() {
    implements!(Tables: AutoTraits + Default);
}

fn tables_masker(
    this: &Tables,
    detectors: impl IntoIterator<Item = impl AsRef<str>>,
    patterns: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    session_folder: Option<&Path>,
) -> Result<Masker, MaskError> {
    Tables::masker(this, detectors, patterns, session_folder)
}
