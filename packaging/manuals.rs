//! Writes the programs' man pages and shell completions into a folder, for the package.

#[allow(dead_code, reason = "only the definition is read")]
#[path = "../src/bin/paddock-mcp/cli.rs"]
mod paddock_mcp;
#[allow(dead_code, reason = "only the definition is read")]
#[path = "../src/bin/paddockd/cli.rs"]
mod paddockd;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

fn main() -> io::Result<()> {
    let out = env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manuals FOLDER"))?;
    let folder = |name: &str| {
        let path = PathBuf::from(&out).join(name);
        fs::create_dir_all(&path).map(|()| path)
    };
    let programs = [
        (paddock::client::cli::command(), "1"),
        (paddock_mcp::Cli::command(), "1"),
        (paddockd::Cli::command(), "8"),
    ];
    for (program, section) in programs {
        let mut program = program.disable_help_subcommand(true);
        program.build();
        write_pages(&program, section, &folder(&format!("man{section}"))?)?;
        let name = program.get_name().to_owned();
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut program, &name, folder(&shell.to_string())?)?;
        }
    }
    Ok(())
}

fn write_pages(command: &Command, section: &str, folder: &Path) -> io::Result<()> {
    let source = concat!("Paddock ", env!("CARGO_PKG_VERSION"));
    Man::new(command.clone()).section(section).source(source).generate_to(folder)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, section, folder))
}
