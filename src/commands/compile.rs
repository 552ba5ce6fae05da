//! `arenite compile`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arenite::emitter::{self, Compiled, Graph, ImportOptions, Options, Target};
use arenite::runtime::ProgramFiles;
use arenite::{Error, Source, Text};

use super::banks::BankArgs;
use super::shared::{check_output, split_name};
use super::{Failure, Outcome, Result, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A .pt2 from torch.export.save; several, as METHOD=FILE.pt2; or a .pte to plan anew
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Where to write the program
    #[arg(short, long, value_name = "FILE.pte")]
    output: PathBuf,
    /// A file of weights that the .pte keeps outside itself; may be repeated
    #[arg(long, value_name = "FILE.ptd")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    recipe: Recipe,
}

/// How to compile. Every subcommand that takes a `.pt2` has these flags.
#[derive(clap::Args)]
pub(super) struct Recipe {
    /// What to compile a .pt2 for [default: portable for `compile`, mcu for `embed`, else host]
    #[arg(long)]
    target: Option<TargetName>,
    /// An upper bound for a size that the .pt2 leaves open, such as x:0=16 for input x's first dimension; may be repeated
    #[arg(long, value_name = "SIZE=N", value_parser = bound)]
    bound: Vec<(String, i64)>,
    /// Give every tensor bytes of its own and erase no step, as a reference for other plans
    #[arg(long)]
    no_reuse: bool,
    /// Make the inputs and outputs of a quantized model int8, and report their scales
    #[arg(long)]
    quantized_io: bool,
    #[command(flatten)]
    banks: BankArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TargetName {
    /// Runs on arenite and on stock ExecuTorch
    Portable,
    /// The least time, on arenite
    Host,
    /// The least RAM and flash, on arenite
    Mcu,
}

impl Recipe {
    pub(super) fn import(&self) -> ImportOptions {
        let mut options = ImportOptions::default();
        options.bounds.extend(self.bound.iter().cloned());
        options
    }

    pub(super) fn options(&self, default_target: Target) -> Result<Options> {
        let mut options = Options::default();
        options.target = match self.target {
            None => default_target,
            Some(TargetName::Portable) => Target::Portable,
            Some(TargetName::Host) => Target::Host,
            Some(TargetName::Mcu) => Target::Mcu,
        };
        options.quantized_io = self.quantized_io;
        options.banks = self.banks.banks()?;
        Ok(if self.no_reuse { options.without_reuse() } else { options })
    }
}

pub(crate) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let sources = args.sources.iter().map(|source| split_name(source).1);
    check_output(&args.output, sources.chain(args.data.iter().map(PathBuf::as_path)))?;
    let mut methods = Vec::new();
    for source in &args.sources {
        let (name, path) = split_name(source);
        let progress = terminal::spinner(format_args!("reading {}", path.display()));
        let opened = arenite::open_source(path, &args.recipe.import())?;
        drop(progress);
        let problem = match opened {
            Source::Program(files) if args.sources.len() == 1 && name.is_none() => {
                return repair(args, path, files, out);
            }
            Source::Export(graph) if args.data.is_empty() => {
                let default = || default_name(path, args.sources.len());
                methods.push((name.map_or_else(default, str::to_owned), graph));
                continue;
            }
            Source::Program(_) => {
                "is a program, which keeps its methods; give it alone, with no name"
            }
            Source::Export(_) => "is an export, which holds its own weights; leave out --data",
        };
        return Err(Failure::Usage(format!("{} {problem}", path.display())));
    }
    write(args, methods, out).map(|_| Outcome::Fine)
}

/// Compiles a program anew, and prints what each method took before and takes now.
fn repair(args: &Args, path: &Path, files: ProgramFiles, out: &mut dyn Write) -> Result<Outcome> {
    let files = args.data.iter().try_fold(files, arenite::add_weights)?;
    let options = args.recipe.options(Target::Portable)?;
    let lifted = Error::in_file(path, || arenite::lift_program(&files, &options))?;
    let names: Vec<_> = lifted.methods.iter().map(|(name, _)| name.clone()).collect();
    let compiled = write(args, lifted.methods, out)?;

    lifted.warnings.iter().for_each(terminal::warn);
    for ((name, old), new) in names.iter().zip(lifted.footprints).zip(compiled.footprints()) {
        write!(out, "{}: arena {} -> {} bytes, ", Text(name), old.arena_bytes, new.arena_bytes)?;
        writeln!(out, "{} -> {} instructions", old.instructions, new.instructions)?;
    }
    Ok(Outcome::Fine)
}

fn write(args: &Args, methods: Vec<(String, Graph)>, out: &mut dyn Write) -> Result<Compiled> {
    let progress = terminal::spinner("planning");
    let options = args.recipe.options(Target::Portable)?;
    let compiled = emitter::compile(methods, &options).map_err(Error::from)?;
    progress.set_message("writing");
    arenite::write_atomically(&args.output, |file| compiled.write_to(file))?;
    drop(progress);

    compiled.warnings().iter().for_each(terminal::warn);
    print_scales(&compiled, out)?;
    Ok(compiled)
}

fn print_scales(compiled: &Compiled, out: &mut dyn Write) -> io::Result<()> {
    for (method, quantized) in compiled.quantized_ends() {
        for (side, ends) in [("input", &quantized.inputs), ("output", &quantized.outputs)] {
            for (position, quantization) in ends {
                writeln!(out, "{} {side} {position}: int8, {quantization}", Text(method))?;
            }
        }
    }
    Ok(())
}

/// A lone export is `forward`, and each of several is named after its file.
fn default_name(path: &Path, sources: usize) -> String {
    match path.file_stem() {
        Some(stem) if sources > 1 => stem.to_string_lossy().into_owned(),
        _ => "forward".to_owned(),
    }
}

fn bound(text: &str) -> std::result::Result<(String, i64), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(size, limit)| Some((size.to_owned(), limit.parse::<u32>().ok()?.into())));
    parsed.ok_or("expected a size's name and a whole number, such as s0=16")
}
