use std::fmt::{Debug, Display};
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use paddock::audit::AuditError;
use paddock::policy::{PolicyError, Widening};
use paddock::supervisor::{Error, KEEPER_COMMAND, Options};

use crate::check::{AutoTraits, implements, of};

const _: &str = KEEPER_COMMAND;

fn options_type(value: Options) {
    let Options { config, socket, state_dir, private, widening } = &value;
    of(config).is::<Option<PathBuf>>();
    of(socket).is::<PathBuf>();
    of(state_dir).is::<PathBuf>();
    of(private).is::<bool>();
    of(widening).is::<Widening>();
    implements!(Options: AutoTraits + Clone + Debug);
}

fn error_type(value: Error) {
    match &value {
        Error::Policy(field0) => of(field0).is::<PolicyError>(),
        Error::NotRoot => {}
        Error::Socket { path, cause } => {
            of(path).is::<PathBuf>();
            of(cause).is::<io::Error>();
        }
        Error::SocketInUse(field0) => of(field0).is::<PathBuf>(),
        Error::MetricsPort { port, cause } => {
            of(port).is::<u16>();
            of(cause).is::<io::Error>();
        }
        Error::Audit(field0) => of(field0).is::<AuditError>(),
        Error::State(field0) => of(field0).is::<paddock::state::Error>(),
        Error::Sandbox(field0) => of(field0).is::<paddock::sandbox::Error>(),
        Error::System(field0, field1) => {
            of(field0).is::<&'static str>();
            of(field1).is::<io::Error>();
        }
    }
    implements!(Error: Send + Sync + Unpin + Debug + std::error::Error + Display + From<PolicyError> + From<AuditError> + From<paddock::state::Error> + From<paddock::sandbox::Error>);
}

fn functions() {
    let _: fn(fn() -> i32) -> ExitCode = paddock::supervisor::keeper_main;
    let _: fn(Options) -> Result<(), Error> = paddock::supervisor::serve;
}
