//! Released types that could cross `catch_unwind`, and now hold a closure, which stops the compiler from deriving that.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::monitor::Watch;

impl UnwindSafe for Watch {}
impl RefUnwindSafe for Watch {}
