//! No damaged file makes a subcommand panic, die of a signal, hang, or run away with memory.
//!
//! A seed stands for one mutant of one original. A child process, under a cap on memory and CPU
//! time, gives a batch of mutants to each subcommand that takes their kind. If it dies, the mutant
//! that it was at is a finding, and is kept.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use arenite::FileKind;
use arenite::emitter::{ImportOptions, Options, Target};

use crate::common::quick;
use crate::harness::{Folder, capped};
use crate::mutate::Mutator;

const BATCH: u64 = 100;
/// For a whole batch, which takes a second or two.
const MAX_SECONDS: u32 = 30;
const MAX_MEGABYTES: u32 = 2048;
const MAX_ORIGINAL_BYTES: u64 = 100_000;
/// For arrays that have no program beside them.
const SPARE_PROGRAM: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/forms/fixed_integer/model.pte");
const TARGETS: [(&str, Target); 3] =
    [("portable", Target::Portable), ("host", Target::Host), ("mcu", Target::Mcu)];

#[test]
fn mutants_of_the_fixtures_do_no_harm() {
    try_mutants(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), 0..1500);
}

/// `ORIGINALS` is a folder of cases, and `SEEDS` a range such as `0..100000`.
#[test]
#[ignore = "it takes as long as it is told to"]
fn many_mutants_do_no_harm() {
    let (originals, seeds) = assignment().expect("set ORIGINALS and SEEDS");
    try_mutants(&originals, seeds);
}

fn assignment() -> Option<(PathBuf, Range<u64>)> {
    let seeds = env::var("SEEDS").ok()?;
    let (first, end) = seeds.split_once("..")?;
    let originals = fs::canonicalize(env::var_os("ORIGINALS")?).ok()?;
    Some((originals, first.parse().ok()?..end.parse().ok()?))
}

fn try_mutants(originals: &Path, seeds: Range<u64>) {
    let (folder, mut next, mut findings) = (Folder::with(&[]), seeds.start, Vec::new());
    let mut accepted = 0;
    while next < seeds.end {
        let mut child = capped(env::current_exe().unwrap(), MAX_MEGABYTES, MAX_SECONDS);
        child.args(["--exact", "mutants::batch", "--ignored", "--nocapture"]);
        let batch = format!("{next}..{}", seeds.end.min((next / BATCH + 1) * BATCH));
        child.env("ORIGINALS", originals).env("SEEDS", batch).current_dir(folder.path(""));
        let ended = child.env("IS_BATCH", "1").stdout(Stdio::null()).output().unwrap();
        let log = String::from_utf8_lossy(&ended.stderr);
        accepted += log.matches("\nmutant ran\n").count();
        let (_, last) = log.rsplit_once("\nmutant number ").expect(&log);
        let seed: u64 = last.split_whitespace().next().unwrap().parse().unwrap();
        if !ended.status.success() {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{seed}"));
            fs::copy(folder.path("mutant"), &kept).unwrap();
            eprintln!("{}, with {}: {last}", ended.status, kept.display());
            findings.push(seed);
        }
        next = seed + 1;
        if next % 10_000 == 0 {
            eprintln!("up to {next}: {accepted} ran to the end, {} findings", findings.len());
        }
    }
    assert_eq!(findings, [0; 0]);
    assert!(accepted as u64 > (seeds.end - seeds.start) / 20, "the mutants are too shallow");
}

#[test]
#[ignore = "it is the child process of the others"]
fn batch() {
    let Some((folder, seeds)) = env::var_os("IS_BATCH").and(assignment()) else { return };
    let mut originals = Vec::new();
    find_originals(&folder, &mut originals);
    let mut current = None;
    for seed in seeds {
        // An original serves several seeds in a row, since it may have to be compiled.
        let round = seed / 20;
        if current.as_ref().is_none_or(|(known, _)| *known != round) {
            current = Some((round, Original::choose(&originals, round)));
        }
        let (_, original) = current.as_ref().unwrap();
        eprintln!("\nmutant number {seed} of {}", original.path.display());
        fs::write("mutant", Mutator::new(seed).mutant(&original.bytes)).unwrap();
        if original.give_mutant_to_subcommands(seed as usize) {
            eprintln!("\nmutant ran");
        }
    }
}

fn find_originals(folder: &Path, found: &mut Vec<PathBuf>) {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let copies = match extension(&path) {
            "pte" | "pt2" => 4,
            "bpte" | "ptd" | "tflite" => 20,
            "npz" | "npy" | "csv" => 1,
            _ => 0,
        };
        if path.is_dir() {
            find_originals(&path, found);
        } else if path.metadata().unwrap().len() <= MAX_ORIGINAL_BYTES {
            found.extend(vec![path; copies]);
        }
    }
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|it| it.to_str()).unwrap_or_default()
}

struct Original<'p> {
    path: &'p Path,
    bytes: Vec<u8>,
    /// The program that takes it, if it holds arrays or weights.
    program: Option<PathBuf>,
}

impl<'p> Original<'p> {
    /// One export in three stands for the program that arenite makes of it.
    fn choose(paths: &'p [PathBuf], round: u64) -> Self {
        let random = &mut Mutator::new(!round).random;
        let (path, mut options) = (&paths[random.below(paths.len())], quick());
        options.target = TARGETS[random.below(3)].1;
        let made = (matches!(extension(path), "pt2" | "tflite") && random.below(3) == 0)
            .then(|| compiled(path, &options))
            .flatten();
        let program =
            matches!(extension(path), "npy" | "npz" | "ptd").then(|| program_beside(path));
        Self { path, bytes: made.unwrap_or_else(|| fs::read(path).unwrap()), program }
    }

    /// Says whether the mutant ran to its end. `turn` varies the flags.
    fn give_mutant_to_subcommands(&self, turn: usize) -> bool {
        let flagged = |flag: &str, path: Option<PathBuf>| {
            path.map_or(Vec::new(), |path| vec![flag.into(), path.into_os_string()])
        };
        let calls = flagged("--calls", beside(self.path, "calls.npz"));
        let data = flagged("--data", beside(self.path, "model.ptd"));
        let own_program = flagged("--", self.program.clone());
        let run = ["run --max-steps 100000", "run --max-steps 100000 --checked"][turn / 3 % 2];
        let ran = match extension(self.path) {
            "csv" => status("plan mutant --budget 100000", &[]),
            "npy" => status(&format!("{run} --convert"), &[own_program, vec!["mutant".into()]]),
            "npz" => status(&format!("{run} --calls mutant"), &[data, own_program]),
            "ptd" => {
                status("compile -o made --data mutant", std::slice::from_ref(&own_program));
                status(&format!("{run} --data mutant"), &[calls, own_program])
            }
            _ => {
                // The search for the smallest arena takes most of the time, so it is seldom made.
                let search = if turn.is_multiple_of(32) { "" } else { "--no-reuse" };
                let compile = format!("compile mutant --target {} {search}", TARGETS[turn % 3].0);
                let data = std::slice::from_ref(&data);
                let made = status(&format!("{compile} -o made"), data) == 0;
                // The other subcommands would only compile an export again.
                let is_source =
                    matches!(FileKind::of(&self.bytes), FileKind::Export | FileKind::TfLite);
                let program = if made && is_source { "made" } else { "mutant" };
                let view = ["", "--json", "--html /dev/null --trace /dev/null"][turn / 6 % 3];
                status(&format!("inspect {program} {view}"), data);
                status(&format!("verify {program}"), data);
                status(&format!("{run} {program}"), &[calls, data[0].clone()])
            }
        };
        ran < 2
    }
}

fn beside(path: &Path, name: &str) -> Option<PathBuf> {
    Some(path.with_file_name(name)).filter(|path| path.exists())
}

fn compiled(export: &Path, options: &Options) -> Option<Vec<u8>> {
    let files = arenite::open_or_compile(export, &ImportOptions::default(), options).ok()?;
    Some(files.bytes().to_vec())
}

/// An intact export is compiled once. To do it for each mutant would use up a batch's time.
fn program_beside(path: &Path) -> PathBuf {
    let made = || {
        let source = beside(path, "model.pt2").or_else(|| beside(path, "model.tflite"))?;
        fs::write("own.pte", compiled(&source, &quick())?).unwrap();
        Some("own.pte".into())
    };
    let found = beside(path, "model.pte").or_else(|| beside(path, "stock.pte"));
    found.or_else(made).unwrap_or_else(|| SPARE_PROGRAM.into())
}

fn status(words: &str, more: &[Vec<OsString>]) -> u8 {
    eprintln!("arenite {words} {more:?}");
    let words = ["arenite"].into_iter().chain(words.split_whitespace()).map(OsString::from);
    arenite::run_command(words.chain(more.concat()))
}
