//! `arenite inspect`

use std::io::Write;
use std::path::{Path, PathBuf};

use arenite_runtime::ProgramFiles;

use super::shared::{ProgramArgs, check_outputs};
use super::{Outcome, Result, print_json};
use crate::{Error, Page, Summary};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    program: ProgramArgs,
    /// Show only this method
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// Leave out the instructions
    #[arg(long)]
    brief: bool,
    /// Print one JSON object
    #[arg(long, conflicts_with = "brief")]
    json: bool,
    /// Write a page that draws the memory: offset against time
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    /// Draw another program beside this one
    #[arg(long, value_name = "PROGRAM", requires = "html")]
    beside: Option<PathBuf>,
    /// Write the same timeline as a Chrome trace
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let path = &args.program.path;
    let inputs = args.program.paths().chain(args.beside.as_deref());
    check_outputs(args.html.iter().chain(&args.trace), inputs)?;
    let summary = summarise(args, path, &args.program.open_for(true)?)?;
    if let Some(html) = &args.html {
        let other = args
            .beside
            .as_ref()
            .map(|path| summarise(args, path, &args.program.open_another(path, true)?))
            .transpose()?;
        let titles: Vec<_> =
            [path].into_iter().chain(&args.beside).map(|path| path.to_string_lossy()).collect();
        let summaries = [&summary].into_iter().chain(&other);
        let page = Page::new(titles.iter().map(AsRef::as_ref).zip(summaries));
        crate::write_atomically(html, |file| write!(file, "{page}"))?;
    }
    if let Some(trace) = &args.trace {
        crate::write_atomically(trace, |file| summary.write_trace(file))?;
    }
    if args.json {
        print_json(out, &summary)?;
    } else if args.brief || args.html.is_some() || args.trace.is_some() {
        write!(out, "{summary}")?;
    } else {
        write!(out, "{summary:#}")?;
    }
    Ok(Outcome::Fine)
}

fn summarise(args: &Args, path: &Path, files: &ProgramFiles) -> Result<Summary> {
    let mut summary = Error::in_file(path, || Summary::of(files))?;
    if let Some(name) = &args.method {
        files.method(name)?;
        summary.methods.retain(|method| method.name == *name);
    }
    Ok(summary)
}
