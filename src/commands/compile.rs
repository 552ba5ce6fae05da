//! `arenite compile`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arenite_emitter::{Compiled, Graph, Options, Target};
use arenite_runtime::ProgramFiles;
use clap::builder::PossibleValuesParser;

use super::compile_flags::CompileFlags;
use super::shared::{check_outputs, split_name};
use super::{Failure, Outcome, Result, terminal};
use crate::{Error, Text};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .pt2 from torch.export.save, or a .tflite; several, as METHOD=FILE; or a .pte to plan anew
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Where to write the program
    #[arg(short, long, value_name = "FILE.pte")]
    output: PathBuf,
    /// A file of weights that the .pte keeps outside itself; may be repeated
    #[arg(long, value_name = "FILE.ptd")]
    data: Vec<PathBuf>,
    /// Print each graph as it is after this stage of the compiler
    #[arg(long, value_name = "STAGE", value_parser = PossibleValuesParser::new(Options::stages()))]
    print_after: Option<String>,
    #[command(flatten)]
    flags: CompileFlags,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let sources = args.sources.iter().map(|source| split_name(source).1);
    let inputs = sources.chain(args.data.iter().map(PathBuf::as_path)).chain(args.flags.path());
    check_outputs([&args.output], inputs)?;
    let mut options = args.flags.options(Target::Portable)?;
    options.print_after.clone_from(&args.print_after);
    let mut methods = Vec::new();
    for source in &args.sources {
        let (name, path) = split_name(source);
        let progress = terminal::spinner(format_args!("reading {}", path.display()));
        let opened = crate::open_source(path, &args.flags.import())?;
        drop(progress);
        let own_name = name.map_or_else(|| default_name(path, args.sources.len()), str::to_owned);
        let problem = match opened.into_methods(&own_name) {
            Err(files) if args.sources.len() == 1 && name.is_none() => {
                return repair(args, path, files, &options, out);
            }
            Err(_) => "is a program, which keeps its methods; give it alone, with no name",
            Ok(_) if !args.data.is_empty() => {
                "is a model, which holds its own weights; leave out --data"
            }
            Ok(own) if own.len() > 1 && name.is_some() => {
                "has several signatures, which name its methods; give it no name"
            }
            Ok(own) => {
                methods.extend(own);
                continue;
            }
        };
        return Err(Failure::Usage(format!("{} {problem}", path.display())));
    }
    write(&args.output, methods, &options, out).map(|_| Outcome::Fine)
}

/// Compiles a program anew, and prints what each method took before and takes now.
fn repair(
    args: &Args,
    path: &Path,
    files: ProgramFiles,
    options: &Options,
    out: &mut dyn Write,
) -> Result<Outcome> {
    args.flags.warn_unused_bounds(path);
    let files = args.data.iter().try_fold(files, crate::add_weights)?;
    let lifted = Error::in_file(path, || crate::lift_program(&files, options))?;
    let names: Vec<_> = lifted.methods.iter().map(|(name, _)| name.clone()).collect();
    let compiled = write(&args.output, lifted.methods, options, out)?;

    lifted.warnings.iter().for_each(terminal::warn);
    for ((name, old), new) in names.iter().zip(lifted.footprints).zip(compiled.footprints()) {
        write!(out, "{}: arena {} -> {} bytes, ", Text(name), old.arena_bytes, new.arena_bytes)?;
        writeln!(out, "{} -> {} instructions", old.instructions, new.instructions)?;
    }
    Ok(Outcome::Fine)
}

fn write(
    output: &Path,
    methods: Vec<(String, Graph)>,
    options: &Options,
    out: &mut dyn Write,
) -> Result<Compiled> {
    let progress = terminal::spinner("planning");
    let compiled = arenite_emitter::compile(methods, options).map_err(Error::from)?;
    progress.set_message("writing");
    crate::write_atomically(output, |file| compiled.write_to(file))?;
    drop(progress);

    compiled.warnings().iter().for_each(terminal::warn);
    write!(out, "{}", compiled.printed())?;
    compiled.shared_state().iter().try_for_each(|state| writeln!(out, "{state}"))?;
    print_scales(&compiled, out)?;
    compiled.streaming().iter().try_for_each(|streaming| writeln!(out, "{streaming}"))?;
    Ok(compiled)
}

fn print_scales(compiled: &Compiled, out: &mut dyn Write) -> io::Result<()> {
    for (method, quantized) in compiled.quantized_io() {
        for (side, ends) in [("input", &quantized.inputs), ("output", &quantized.outputs)] {
            for (position, quantization) in ends {
                writeln!(
                    out,
                    "{} {side} {position}: {}, {quantization}",
                    Text(method),
                    quantization.dtype
                )?;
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
