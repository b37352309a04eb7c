//! Sizes and durations whose unit was left out, or can be misread.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::Review;
use crate::policy::values::{Cores, Size, Span};
use crate::policy::{Key, Step};

const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const SECONDS_A_DAY: u64 = DAY / 1000;
const MEGABYTE: u64 = 1 << 20;

/// What a key measures.
#[derive(Clone, Copy)]
pub(in crate::policy) enum Measure {
    /// A size. A bare number under `least` was meant in `unit`.
    Size {
        least: u64,
        unit: &'static str,
    },
    /// The size in which a program runs.
    Memory,
    /// How long something may take. A bare number under `least` was meant in seconds.
    Wait {
        least: u64,
    },
    /// How long data stays before it `goes`. With `briefly`, half an hour is a likely choice.
    Keep {
        goes: &'static str,
        briefly: bool,
    },
    Cores,
}

/// The keys of each layer's `resources`.
pub(in crate::policy) const RESOURCES: [(&str, Measure); 6] = [
    ("maxExecutionTime", Measure::Wait { least: 1000 }),
    ("maxMemory", Measure::Memory),
    ("maxFileSize", Measure::Size { least: 16 << 10, unit: "MB" }),
    ("maxOutputSize", Measure::Size { least: 1000, unit: "MB" }),
    ("maxSessionDisk", Measure::Size { least: MEGABYTE, unit: "MB" }),
    ("maxCpu", Measure::Cores),
];

pub(in crate::policy) const SETTINGS: [(&str, Measure); 6] = [
    ("supervisor.approvalTimeout", Measure::Wait { least: 5000 }),
    ("memory.privateTtl", Measure::Keep { goes: "sessions' files are deleted", briefly: true }),
    ("memory.teamTtl", Measure::Keep { goes: "team memory is archived", briefly: false }),
    ("audit.retention", Measure::Keep { goes: "old audit files are deleted", briefly: false }),
    ("audit.maxFileSize", Measure::Size { least: 16 << 10, unit: "MB" }),
    ("audit.excerptSize", Measure::Size { least: 17, unit: "KB" }),
];

/// A cause and a remedy.
type Slip = Option<(String, String)>;

impl Review<'_> {
    /// The typed file has lost the spelling, so this reads the text again.
    pub(super) fn units(&mut self) {
        let Ok(file) = self.policy.source.value() else { return };
        let resources = self.policy.file.layers().flat_map(|(key, _)| {
            RESOURCES.map(|(name, measure)| (key.then("resources").name(name), measure))
        });
        for (key, measure) in resources.chain(SETTINGS.map(|(name, it)| (Key::of(name), it))) {
            let written = key.0.iter().try_fold(&file, |value, step| match step {
                Step::Name(name) => value.get(name),
                Step::Index(index) => value.get(index),
            });
            if let Some((cause, remedy)) = written.and_then(|value| measure.slip(value)) {
                self.warn(key, cause, &remedy);
            }
        }
    }
}

impl Measure {
    fn slip(self, value: &Value) -> Slip {
        let bare = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let bytes = || Size::deserialize(value).ok()?.0;
        let millis = || Some(Span::deserialize(value).ok()?.0?.as_millis() as u64);
        match self {
            Measure::Size { least, unit } => size(bare?, least, unit),
            Measure::Memory => {
                let bytes = bytes().filter(|&bytes| bytes < MEGABYTE)?;
                let meant = match bare {
                    Some(number) if number < 32.0 => format!("did you mean \"{number}GB\"?"),
                    Some(number) => format!("did you mean \"{number}MB\"?"),
                    None => "give more, as in \"512MB\"".into(),
                };
                Some((format!("no program starts in {bytes} bytes"), meant))
            }
            Measure::Wait { least } => wait(millis()?, bare, least),
            Measure::Keep { goes, briefly } => match (millis()?, bare) {
                (0, _) => Some((format!("{goes} at once, as 0 is not for ever"), UNLIMITED.into())),
                (millis, Some(number)) => bare_age(millis, number, goes),
                (_, None) => minutes_or_months(value.as_str()?, goes, briefly),
            },
            Measure::Cores => cores(Cores::deserialize(value).ok()?.0? / 1000),
        }
    }
}

const UNLIMITED: &str = "did you mean \"unlimited\"?";

fn size(number: f64, least: u64, unit: &str) -> Slip {
    (number > 0.0 && number < least as f64).then(|| {
        let cause = format!("with no unit, this is {number} bytes");
        (cause, format!("did you mean \"{number}{unit}\"? If not, write \"{number}B\""))
    })
}

fn wait(millis: u64, bare: Option<f64>, least: u64) -> Slip {
    // 3600 is round as seconds, and not as milliseconds.
    let is_round_as_seconds = millis.is_multiple_of(60) && !millis.is_multiple_of(500);
    match bare {
        _ if millis == 0 => Some(("0 leaves no time at all".into(), UNLIMITED.into())),
        Some(number) if millis < least || is_round_as_seconds => Some((
            format!("with no unit, this is {number} milliseconds"),
            format!("did you mean \"{number}s\"? If not, write \"{number}ms\""),
        )),
        None if millis < 100 => Some((
            format!("little ends within {millis} milliseconds"),
            format!("did you mean \"{millis}s\" or \"{millis}min\"?"),
        )),
        _ => None,
    }
}

/// Whoever means milliseconds writes a round number of them.
fn bare_age(millis: u64, number: f64, goes: &str) -> Slip {
    let meant = if millis.is_multiple_of(SECONDS_A_DAY) && !millis.is_multiple_of(HOUR) {
        format!("{}d", millis / SECONDS_A_DAY)
    } else if millis >= DAY || millis.is_multiple_of(MINUTE) {
        return None;
    } else if millis < 1000 || millis.is_multiple_of(365) {
        format!("{number}d")
    } else {
        format!("{number}s")
    };
    let age = humantime::format_duration(Duration::from_millis(millis));
    let cause = format!("a number with no unit is milliseconds, so {goes} after {age}");
    Some((cause, format!("did you mean \"{meant}\"?")))
}

fn minutes_or_months(text: &str, goes: &str, briefly: bool) -> Slip {
    let text = text.split_whitespace().collect::<String>();
    let units: Vec<_> = text.split(|c: char| !c.is_alphabetic()).collect();
    // Beside hours or seconds, as in "1h30m", minutes are plainly meant.
    if units.iter().any(|unit| unit.starts_with(['h', 'H', 's', 'S'])) {
        return None;
    }
    units.iter().find(|unit| unit.eq_ignore_ascii_case("m"))?;
    let count = text.strip_suffix('m').and_then(|count| count.parse::<u32>().ok());
    if briefly && count.is_some_and(|count| count > 24 && count != 36 && count != 48) {
        return None;
    }
    let with_unit = |unit| {
        let parts = text.split_inclusive(|c: char| c.is_ascii_digit()).map(|part| {
            match part
                .strip_prefix(['m', 'M'])
                .filter(|rest| !rest.starts_with(char::is_alphabetic))
            {
                Some(rest) => format!("{unit}{rest}"),
                None => part.into(),
            }
        });
        parts.collect::<String>()
    };
    let (months, minutes) = (with_unit("months"), with_unit("min"));
    Some((
        format!("m and M are minutes, so {goes} after {minutes}"),
        format!("did you mean \"{months}\"? If not, write \"{minutes}\""),
    ))
}

/// Percent or thousandths, on a machine that has fewer cores.
fn cores(count: u64) -> Slip {
    let here = std::thread::available_parallelism().ok()?.get() as u64;
    let meant = count as f64 / if count <= 400 { 100.0 } else { 1000.0 };
    (count > here && count >= 25 && (count.is_multiple_of(25) || count > 256)).then(|| {
        let cause = format!("this is {count} whole cores, which limits nothing here");
        (cause, format!("did you mean {meant}?"))
    })
}
