//! Assertions that the compiler makes.

use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// `of(&value).is::<T>()` compiles only if the value's type is `T`, with no coercion.
pub fn of<T>(_: &T) -> Type<T> {
    Type(PhantomData)
}

pub struct Type<T>(PhantomData<T>);

impl<T> Type<T> {
    pub fn is<U: Same<T>>(self) {}
}

pub trait Same<T> {}

impl<T> Same<T> for T {}

pub fn sendable<F: Future + Send>(future: F) -> F {
    future
}

/// Every trait that the compiler derives from a type's fields.
pub trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    }};
}
pub(crate) use implements;
