//! Paths as a policy spells them: absolute, or from `~` or `${workspace}`.

use std::borrow::Cow;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use globset::{Glob, GlobBuilder};
use regex::{Captures, Regex};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use unicode_normalization::UnicodeNormalization;

use super::error::{Key, Problem};
use super::plan::{GlobRule, Layer, PathRule};

const WORKSPACE: &str = "${workspace}";
const MAX_PATH: usize = 4095;

/// Where a path begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Start {
    Root,
    Home,
    Workspace,
    /// A glob that begins with `**`: in every grant.
    Anywhere,
}

/// What `${workspace}` and `~` stand for in one call. A path that needs a missing one names nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anchors<'a> {
    pub workspace: Option<&'a Path>,
    pub home: Option<&'a Path>,
}

/// One entry of a list of paths, normalised.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PathSpec {
    start: Start,
    /// Absolute from `Root`, else relative.
    rest: Arc<Path>,
    /// If it can be read as a glob: how many of `rest`'s components come before the first wildcard.
    glob_from: Option<usize>,
}

impl std::str::FromStr for PathSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<PathSpec, String> {
        if text.len() > MAX_PATH {
            return Err(format!("the path is longer than {MAX_PATH} bytes; shorten it"));
        }
        if text.contains(char::is_control) {
            return Err(format!("{text:?} holds a control character; separate folders with /"));
        }
        if text.trim() != text {
            return Err(format!(
                "\"{text}\" begins or ends with a space; write \"{}\", or end it with /",
                text.trim()
            ));
        }
        let (first, tail) = text.split_once('/').unwrap_or((text, ""));
        let (start, rest) = match first {
            "" if !text.is_empty() => (Start::Root, text),
            "~" => (Start::Home, tail.trim_start_matches('/')),
            "**" => (Start::Anywhere, text),
            _ if first.eq_ignore_ascii_case(WORKSPACE) => {
                (Start::Workspace, tail.trim_start_matches('/'))
            }
            _ if first.starts_with(['~', '$']) => {
                return Err(format!(
                    "\"{first}\" is not expanded; begin the path with /, ~/ or {WORKSPACE}/"
                ));
            }
            _ => {
                let text = text.trim_start_matches("./");
                return Err(format!(
                    "\"{text}\" is not an absolute path; begin it with / or ~/, or write \"{WORKSPACE}/{text}\""
                ));
            }
        };
        if rest.contains("${") {
            return Err(format!(
                "\"{text}\" has a variable inside; only a leading {WORKSPACE} is expanded"
            ));
        }
        if start != Start::Root
            && Path::new(rest).components().any(|part| part == Component::ParentDir)
        {
            return Err(format!("\"{text}\" has .. in it; write the absolute path"));
        }
        let rest = normalise(Path::new(rest));
        let wild =
            |part: &std::ffi::OsStr| part.as_bytes().iter().any(|byte| b"*?[{".contains(byte));
        let glob_from = match (rest.iter().position(wild), glob(&rest.to_string_lossy())) {
            (Some(_), Err(cause)) if text.contains('*') => {
                return Err(format!("{cause}; correct the glob"));
            }
            (from, parsed) => from.filter(|_| parsed.is_ok()),
        };
        Ok(PathSpec { start, rest: rest.into(), glob_from })
    }
}

impl PathSpec {
    /// A path from the command line. An absolute one is taken as it is, whatever characters it holds.
    pub(super) fn from_flag(path: &Path) -> PathSpec {
        let (start, rest) = match (path.strip_prefix("~"), path.strip_prefix(WORKSPACE)) {
            (Ok(rest), _) => (Start::Home, rest),
            (_, Ok(rest)) => (Start::Workspace, rest),
            _ => (Start::Root, path),
        };
        PathSpec { start, rest: normalise(rest).into(), glob_from: None }
    }

    /// Whether it begins with `${workspace}`.
    pub fn in_workspace(&self) -> bool {
        self.start == Start::Workspace
    }

    /// Whether it begins with `~`.
    pub fn in_home(&self) -> bool {
        self.start == Start::Home
    }

    /// Whether it can only be a glob. `app/[id]` can be a folder's name too.
    pub fn has_star(&self) -> bool {
        self.glob_from.is_some() && self.rest.as_os_str().as_bytes().contains(&b'*')
    }

    /// Whether it can be read as a glob.
    pub(super) fn is_glob(&self) -> bool {
        self.glob_from.is_some()
    }

    /// The same name in Unicode's composed and decomposed forms, where they differ from it. Linux tells them apart,
    /// and people cannot, so a restriction holds for each.
    pub(super) fn other_forms(&self) -> Vec<PathSpec> {
        let Some(text) = self.rest.to_str().filter(|text| !text.is_ascii()) else {
            return Vec::new();
        };
        let forms = [
            self.respelled(text, |part| part.nfc().collect()),
            self.respelled(text, |part| part.nfd().collect()),
        ];
        let other = forms.into_iter().filter(|form| form != text);
        other.map(|form| PathSpec { rest: Path::new(&form).into(), ..self.clone() }).collect()
    }

    /// `text` in another `form`, but for a glob's classes: decomposed, `[é]` would match `e`, and `[à-ü]` is no range.
    fn respelled(&self, text: &str, form: fn(&str) -> String) -> String {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)(\[[!^]?.[^\]]*\])|(?:\\.|[^\[])+").expect("a valid pattern")
        });
        if !self.is_glob() {
            return form(text);
        }
        let part = |found: &Captures| match found.get(1) {
            Some(class) => class.as_str().into(),
            None => form(&found[0]),
        };
        PARTS.replace_all(text, part).into()
    }

    /// Whether it is an absolute glob whose first component, other than `**`, is a wildcard that matches `name`.
    pub(super) fn begins_with_wildcard_for(&self, name: &str) -> bool {
        let first = self.rest.iter().nth(1).and_then(|it| it.to_str()).filter(|it| *it != "**");
        (self.start, self.glob_from) == (Start::Root, Some(1))
            && first
                .and_then(|it| glob(it).ok())
                .is_some_and(|it| it.compile_matcher().is_match(name))
    }

    /// The path that it names in one call.
    pub fn path(&self, anchors: &Anchors) -> Option<PathBuf> {
        self.anchored(anchors, &self.rest)
    }

    fn anchored(&self, anchors: &Anchors, rest: &Path) -> Option<PathBuf> {
        let base = match self.start {
            Start::Root => return Some(rest.into()),
            Start::Home => anchors.home?,
            Start::Workspace => anchors.workspace?,
            Start::Anywhere => return None,
        };
        Some(if rest.as_os_str().is_empty() { base.into() } else { base.join(rest) })
    }

    /// Adds it as a denial. What reads both as a name and as a glob is denied both ways.
    pub(super) fn deny(
        &self,
        anchors: &Anchors,
        layer: &Layer,
        paths: &mut Vec<PathRule>,
        globs: &mut Vec<GlobRule>,
    ) {
        if !self.has_star() {
            paths.extend(self.path(anchors).map(|path| PathRule { path, layer: layer.clone() }));
        }
        let Some(from) = self.glob_from else { return };
        let base = self.anchored(anchors, &self.rest.iter().take(from).collect::<PathBuf>());
        if base.is_some() || self.start == Start::Anywhere {
            let pattern =
                self.rest.iter().skip(from).collect::<PathBuf>().to_string_lossy().into_owned();
            globs.push(GlobRule { base, pattern, layer: layer.clone() });
        }
    }
}

impl fmt::Display for PathSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let anchors = Anchors { workspace: Some(Path::new(WORKSPACE)), home: Some(Path::new("~")) };
        self.path(&anchors).as_deref().unwrap_or(&self.rest).display().fmt(f)
    }
}

impl<'de> Deserialize<'de> for PathSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for PathSpec {
    fn schema_name() -> Cow<'static, str> {
        "Path".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "description": "Absolute, or beginning with ~ or ${workspace}." })
    }
}

/// A glob in which `*` stops at `/`.
pub(super) fn glob(pattern: &str) -> Result<Glob, String> {
    GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| error.to_string())
}

/// A folder that must be spelled in full.
pub(super) fn absolute(text: &str, key: Key) -> Result<PathBuf, Problem> {
    match text
        .parse::<PathSpec>()
        .ok()
        .filter(|spec| !spec.has_star())
        .and_then(|spec| spec.path(&Anchors::default()))
    {
        Some(path) if path.parent().is_some() => Ok(path),
        Some(_) => Err(key.problem("/ is the whole file system", "name a folder in it")),
        None => Err(key.problem(
            format!("\"{text}\" is not an absolute path"),
            "write it in full from /, with no ~, variable, wildcard or space around it",
        )),
    }
}

/// Drops `.`, `..` and extra slashes, without looking at the disk.
pub fn normalise(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            _ => clean.push(part),
        }
    }
    clean
}

/// The path as written and, if that differs, where it leads now. Its last components need not exist.
pub(super) fn spellings(path: &Path) -> Vec<PathBuf> {
    let resolve = |above: &Path| {
        Some(normalise(&above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
    };
    let real = path.ancestors().find_map(resolve).filter(|real| real != path);
    [path.to_path_buf()].into_iter().chain(real).collect()
}

/// Whether `path` is `folder` or lies in it. Both are normalised, so bytes can be compared.
pub fn beneath(path: &Path, folder: &Path) -> bool {
    let (path, folder) = (path.as_os_str().as_bytes(), folder.as_os_str().as_bytes());
    path.strip_prefix(folder).is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || folder == b"/")
}

/// Whether either path is or holds the other.
pub fn overlap(a: &Path, b: &Path) -> bool {
    beneath(a, b) || beneath(b, a)
}

/// What lies beneath both one of `rules` and one of `limits`.
pub(super) fn intersect(rules: &[PathRule], limits: &[&Path]) -> Vec<PathRule> {
    let mut common = Vec::new();
    for rule in rules {
        if limits.iter().any(|limit| beneath(&rule.path, limit)) {
            common.push(rule.clone());
        } else {
            let inside = limits.iter().filter(|limit| beneath(limit, &rule.path));
            common.extend(
                inside.map(|&path| PathRule { path: path.into(), layer: rule.layer.clone() }),
            );
        }
    }
    common
}
