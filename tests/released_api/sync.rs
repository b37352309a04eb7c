use std::sync::{Mutex, MutexGuard};

fn call_lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    paddock::sync::lock(mutex)
}
