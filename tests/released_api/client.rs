use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use clap::{Args, Command, FromArgMatches};
use paddock::client::{
    Connection, Endpoint, Error, PrivateOptions, PrivateSupervisor, REFUSED, Receiver, Sender,
    Supervisor, SupervisorOptions,
};
use paddock::protocol::{ApprovalRequest, Failure, Reply, Request, ToolCall, ToolResult};

use crate::check::{AutoTraits, implements, of};

fn connection_type(value: Connection) {
    let Connection { sender, receiver } = &value;
    of(sender).is::<Sender>();
    of(receiver).is::<Receiver>();
    let _: fn(&Path) -> Result<Connection, Error> = Connection::open;
    let _: fn(&mut Connection, &Request) -> Result<Reply, Error> = Connection::ask;
    let _: fn(&mut Connection, ToolCall) -> Result<ToolResult, Error> = Connection::call;
    implements!(Connection: AutoTraits);
}

fn receiver_type() {
    let _: fn(&mut Receiver) -> Result<Reply, Error> = Receiver::receive;
    let _: for<'s> fn(&'s Receiver) -> &'s [u8] = Receiver::last_line;
    let _: fn(&Receiver) -> bool = Receiver::has_buffered;
    implements!(Receiver: AutoTraits + AsFd);
}

fn sender_type() {
    let _: fn(&Sender, &Request) -> Result<(), Error> = Sender::send;
    let _: fn(&Sender) = Sender::disconnect;
    implements!(Sender: AutoTraits + Clone);
}

fn endpoint_type(value: Endpoint) {
    match &value {
        Endpoint::Service(field0) => of(field0).is::<PathBuf>(),
        Endpoint::Private(field0) => of(field0).is::<PrivateOptions>(),
    }
    let _: fn(Option<PathBuf>, PrivateOptions) -> Result<Endpoint, Error> = Endpoint::choose;
    let _: fn(Option<PathBuf>) -> PathBuf = Endpoint::service_socket;
    let _: fn(Endpoint) -> Result<Supervisor, Error> = Endpoint::start;
    implements!(Endpoint: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn supervisor_type(value: Supervisor) {
    match &value {
        Supervisor::Service(field0) => of(field0).is::<PathBuf>(),
        Supervisor::Private(field0) => of(field0).is::<PrivateSupervisor>(),
    }
    let _: fn(&Supervisor) -> Result<Connection, Error> = Supervisor::connect;
    implements!(Supervisor: AutoTraits);
}

fn error_type(value: Error) {
    match &value {
        Error::Connect { socket, cause } => {
            of(socket).is::<PathBuf>();
            of(cause).is::<io::Error>();
        }
        Error::NeedsRoot => {}
        Error::NoSupervisorProgram => {}
        Error::NotReady { status, log } => {
            of(status).is::<ExitStatus>();
            of(log).is::<String>();
        }
        Error::Disconnected => {}
        Error::Protocol(field0) => of(field0).is::<String>(),
        Error::TooLong => {}
        Error::Refused(field0) => of(field0).is::<Failure>(),
        Error::Invalid(field0) => of(field0).is::<String>(),
        Error::Io { step, cause } => {
            of(step).is::<String>();
            of(cause).is::<io::Error>();
        }
    }
    let _: fn(&Error) -> Failure = Error::failure;
    implements!(Error: Send + Sync + Unpin + Debug + std::error::Error + Display);
}

fn supervisor_options_type() {
    let _: fn(&SupervisorOptions) -> Result<Endpoint, Error> = SupervisorOptions::endpoint;
    implements!(SupervisorOptions: AutoTraits + FromArgMatches + Args + Clone + Debug + Default);
}

fn private_options_type(value: PrivateOptions) {
    let PrivateOptions { config, allow_paths, read_only, allow_hosts, directory } = &value;
    of(config).is::<Option<PathBuf>>();
    of(allow_paths).is::<Vec<PathBuf>>();
    of(read_only).is::<Vec<PathBuf>>();
    of(allow_hosts).is::<Vec<String>>();
    of(directory).is::<Option<PathBuf>>();
    let _: fn(&PrivateOptions) -> bool = PrivateOptions::widens;
    implements!(PrivateOptions: AutoTraits + Clone + Debug + Default + PartialEq + Eq);
}

fn private_supervisor_type() {
    let _: fn(&PrivateOptions) -> Result<PrivateSupervisor, Error> = PrivateSupervisor::start;
    let _: fn(&PrivateSupervisor) -> Result<Connection, Error> = PrivateSupervisor::connect;
    implements!(PrivateSupervisor: AutoTraits);
}

const _: u8 = REFUSED;

fn functions() {
    let _: fn() -> Command = paddock::client::cli::command;
    let _: fn(Vec<OsString>) -> u8 = paddock::client::cli::main;
    let _: fn(&Path) -> Result<PathBuf, Error> = paddock::client::locate;
    let _: fn(&ApprovalRequest) -> String = paddock::client::describe;
    let _: fn(&str, &Error) = paddock::client::complain;
}
