//! `arenite embed`

use std::io::Write;
use std::path::PathBuf;

use arenite_emitter::{Ram, Target};

use super::compile_flags::CompileFlags;
use super::shared::check_outputs;
use super::{Failure, Outcome, Result, terminal};
use crate::Embedding;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .pte, or a .pt2 or .tflite to compile first
    #[arg(value_name = "PROGRAM")]
    source: PathBuf,
    /// Where to write the source. A .c file gets a .h file beside it
    #[arg(short, long, value_name = "FILE.rs|FILE.c")]
    output: PathBuf,
    /// The method to load [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// Put a bank's arena in a linker section, such as dtcm=.dtcm; may be repeated
    #[arg(long, value_name = "BANK=SECTION", value_parser = section)]
    section: Vec<(String, String)>,
    /// Make the memory this much larger, for later updates
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    spare_percent: u16,
    /// Also link this operator, such as aten::add.out, for later updates; may be repeated
    #[arg(long, value_name = "NAME")]
    spare_operator: Vec<String>,
    #[command(flatten)]
    flags: CompileFlags,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let is_c = match args.output.extension().and_then(|extension| extension.to_str()) {
        Some("c") => true,
        Some("rs") => false,
        _ => return Err(Failure::Usage("give -o a file that ends in .rs or .c".to_owned())),
    };
    let header = is_c.then(|| args.output.with_extension("h"));
    let inputs = [args.source.as_path()].into_iter().chain(args.flags.path());
    check_outputs([&args.output].into_iter().chain(&header), inputs)?;
    let mut embedding = Embedding::new(&args.source);
    embedding.import = args.flags.import();
    embedding.options = args.flags.options(Target::Mcu)?;
    embedding.method.clone_from(&args.method);
    if let Some(Ram::AtMost(bytes)) = embedding.options.ram {
        embedding.ram_bytes = Some(bytes);
    }
    embedding.sections.extend(args.section.iter().cloned());
    embedding.spare_percent = args.spare_percent;
    embedding.spare_operators.clone_from(&args.spare_operator);

    let progress = terminal::spinner(format_args!("opening {}", args.source.display()));
    let embedded = embedding.prepare()?;
    if is_c { embedded.write_c(&args.output) } else { embedded.write_rust(&args.output) }?;
    drop(progress);
    if embedded.came_compiled {
        args.flags.warn_unused_beside_a_limit(&args.source);
    }
    writeln!(out, "{embedded}")?;
    Ok(Outcome::Fine)
}

fn section(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (bank, section) =
        text.rsplit_once('=').ok_or("expected a bank and a section, such as dtcm=.dtcm")?;
    Ok((bank.to_owned(), section.to_owned()))
}
