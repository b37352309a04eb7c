//! Paddock's supervisor and the operator's tools.

fn main() {}
