//! What can go wrong in masking.

/// Why masking cannot be set up, or a placeholder cannot be restored.
#[derive(Debug, thiserror::Error)]
pub enum MaskError {
    #[error("masking.detectors: there is no detector named {0:?}")]
    Detector(String),
    #[error("masking.patterns.{name}: {reason}")]
    Pattern { name: String, reason: String },
    #[error("cannot read the session's table of masked values: {0}")]
    Table(#[source] std::io::Error),
    #[error(
        "a placeholder that ends in _unsaved cannot be restored, because the session's table of \
         masked values was full or could not be written; change the data in place with a command, \
         or start a new session"
    )]
    Unsaved,
}
