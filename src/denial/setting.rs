//! Where in the policy an answer comes from.

use crate::policy::plan::Layer;

/// A policy key, and the layer that set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setting<'a> {
    /// Such as `filesystem.deniedPaths`.
    pub key: &'static str,
    /// None where the plan keeps only the sum of the layers, which starts from the call's profile.
    pub layer: Option<&'a Layer>,
}

impl<'a> Setting<'a> {
    pub fn of(key: &'static str, layer: &'a Layer) -> Setting<'a> {
        Setting { key, layer: Some(layer) }
    }

    pub fn summed(key: &'static str) -> Setting<'a> {
        Setting { key, layer: None }
    }

    /// What no policy changes. `section` stands in for a key.
    pub fn built_in(section: &'static str) -> Setting<'a> {
        Setting::of(section, &Layer::BuiltIn)
    }
}
