//! Thin safe wrappers around system calls: the only home of `unsafe`.
#![allow(unsafe_code)]
