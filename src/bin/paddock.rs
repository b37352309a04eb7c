//! `paddock`: runs a command or a tool through the supervisor.

fn main() -> std::process::ExitCode {
    paddock::client::cli::main()
}
