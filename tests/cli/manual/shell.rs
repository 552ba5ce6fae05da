//! Runs the manual's commands on stand-ins for the reader's files.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::pages::{Block, files, root};
use crate::harness::{Folder, form};

pub(super) struct Shell(pub(super) Folder);

impl Shell {
    pub(super) fn new() -> Self {
        let folder = Folder::with_sample();
        for (name, source) in [
            ("model.pt2", folder.path("digits.pt2")),
            ("camera.pt2", root().join("firmware/models/stripes.pt2")),
            ("window.pt2", root().join("firmware/models/stripes.pt2")),
            ("model.tflite", root().join("tests/fixtures/tflite/float_ends/model.tflite")),
            ("stock.pte", form("pte_sibling_conds/model.pte")),
            ("prefill.pt2", form("pt2_methods/load.pt2")),
            ("one_token.pt2", form("pt2_methods/forward.pt2")),
        ] {
            fs::copy(source, folder.path(name)).unwrap();
        }
        folder.succeeds("compile model.pt2 -o model.pte");
        folder.write_array("input.npy", &folder.read_calls("calls.npz")[0].inputs[0].1);
        folder.write("buffers.csv", "id,lower,upper,size\na,0,2,64\nb,1,3,32\n");
        for shell in [".local/share/bash-completion", ".config/fish"] {
            fs::create_dir_all(folder.path(shell).join("completions")).unwrap();
        }
        Self(folder)
    }

    /// Gives what went wrong with each of a block's commands.
    pub(super) fn run_block(&self, block: &Block) -> Vec<String> {
        let text = block.text.replace("\\\n", " ");
        let commands: Vec<(&str, &str)> = match block.language.as_str() {
            "sh" | "bash" | "shell" => text.lines().map(|line| (line, "")).collect(),
            "console" => {
                let exchanges = text.trim_start_matches("$ ").split("\n$ ");
                exchanges.map(|it| it.split_once('\n').unwrap_or((it, ""))).collect()
            }
            _ => Vec::new(),
        };
        let mut has_its_files = true;
        let outcomes = commands.into_iter().map(|(line, printed)| {
            let line = line.replace("cargo run --release -- ", "arenite ");
            let (command, comment) = line.split_once(" # ").unwrap_or((&line, ""));
            let outcome = match command.split_once(' ') {
                Some(("cat", name)) => {
                    fs::write(self.0.path(name), printed).map_err(|it| it.to_string())
                }
                Some(("arenite", _)) if has_its_files => {
                    self.run(command, i32::from(comment.ends_with("exits 1")), printed)
                }
                // What comes ahead of `--help` is still parsed.
                Some(("arenite", _)) => self.run(&format!("{command} --help"), 0, ""),
                _ => {
                    has_its_files &= !command.starts_with("python");
                    names_what_exists(command)
                }
            };
            outcome.err().map(|problem| format!("`{line}`: {problem}"))
        });
        outcomes.flatten().collect()
    }

    pub(super) fn run(&self, command: &str, status: i32, printed: &str) -> Result<(), String> {
        for word in command.split_whitespace().filter(|word| word.contains('/')) {
            if Path::new(word).is_relative() && root().join(word).is_file() {
                fs::create_dir_all(self.0.path(word).parent().unwrap()).unwrap();
                fs::copy(root().join(word), self.0.path(word)).unwrap();
            }
        }
        let bin = Path::new(env!("CARGO_BIN_EXE_arenite")).parent().unwrap();
        let path = format!("{}:{}", bin.display(), env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(self.0.path(""));
        let output = shell.env("PATH", path).env("HOME", self.0.path("")).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        if output.status.code() == Some(status) && super::is_excerpt(printed, &said) {
            Ok(())
        } else {
            Err(format!("it ends with {}, and prints:\n{said}", output.status))
        }
    }
}

/// For a command that is too slow to run, or that needs more than Rust.
fn names_what_exists(command: &str) -> Result<(), String> {
    let (words, sources) = (Vec::from_iter(command.split_whitespace()), files(&["rs"]));
    for (at, &word) in words.iter().enumerate() {
        let is_target = |kind| {
            let forms = [format!("{kind}/{word}.rs"), format!("{kind}/{word}/main.rs")];
            sources.iter().any(|source| forms.iter().any(|form| source.ends_with(form)))
        };
        let exists = match words[at.saturating_sub(1)] {
            "--bench" => is_target("benches"),
            "--example" => is_target("examples"),
            "--test" => is_target("tests"),
            _ if word.ends_with(".py") || word.starts_with(".ci/") => root().join(word).exists(),
            _ => true,
        };
        if !exists {
            return Err(format!("there is no {word}"));
        }
    }
    Ok(())
}
