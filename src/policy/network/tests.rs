//! Host matching.
