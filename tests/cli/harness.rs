//! Runs the built command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use arenite::{Array, Call, Calls};
use tempfile::TempDir;

/// A temporary folder, with copies of the files that a test needs.
pub(crate) struct Folder(TempDir);

/// The path of a file or a folder among the forms.
pub(crate) fn form(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/forms").join(name)
}

impl Folder {
    /// With the files of these forms. Of two files with the same name, the later stays.
    pub(crate) fn with(forms: &[&str]) -> Self {
        Self::copying(forms.iter().map(|name| form(name)))
    }

    pub(crate) fn with_sample() -> Self {
        Self::copying([Path::new(env!("CARGO_MANIFEST_DIR")).join("sample")])
    }

    pub(crate) fn copying(sources: impl IntoIterator<Item = PathBuf>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for entry in sources.into_iter().flat_map(|source| fs::read_dir(source).unwrap()) {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read_calls(&self, name: &str) -> Vec<Call> {
        Calls::read(self.path(name)).unwrap().to_vec()
    }

    pub(crate) fn write_calls(&self, name: &str, calls: impl Into<Vec<Call>>) {
        let calls = Calls::from_iter(calls.into());
        calls.write_npz(fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    pub(crate) fn write_array(&self, name: &str, array: &Array) {
        array.write_npy(fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_arenite"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs the command, which must exit with `status`.
    #[track_caller]
    pub(crate) fn exits(&self, status: i32, arguments: &str) -> Said {
        Said::of(self.command(arguments).output().unwrap(), status)
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &str) -> Said {
        self.exits(0, arguments)
    }

    /// Runs the command, which must compare some outputs with recorded ones and find them equal.
    #[track_caller]
    pub(crate) fn matches(&self, arguments: &str) -> Said {
        self.succeeds(arguments).saying(&["match: all"])
    }

    /// Runs the command, which must exit with status 2 and make no file.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str) -> Said {
        let count_files = || fs::read_dir(&self.0).unwrap().count();
        let before = count_files();
        let said = self.exits(2, arguments);
        assert_eq!(count_files(), before, "it left a file behind");
        said
    }
}

/// A command that is killed past this much CPU time, and is refused more memory than this.
#[cfg(target_os = "linux")]
pub(crate) fn capped(program: impl AsRef<Path>, megabytes: u32, seconds: u32) -> Command {
    under(&format!("ulimit -d {}; ulimit -t {seconds}", megabytes << 10), program)
}

/// A command that runs after some lines of shell.
#[cfg(target_os = "linux")]
pub(crate) fn under(setup: &str, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", &format!(r#"{setup}; exec "$0" "$@""#)]).arg(program.as_ref());
    command
}

/// What the command printed.
pub(crate) struct Said {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Said {
    #[track_caller]
    pub(crate) fn of(output: Output, status: i32) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let said = Self { stdout: text(&output.stdout), stderr: text(&output.stderr) };
        assert_eq!(output.status.code(), Some(status), "{}", said.stderr);
        said
    }

    /// Standard error must have each of these.
    #[track_caller]
    pub(crate) fn saying(self, parts: &[&str]) -> Self {
        assert_has(&self.stderr, parts);
        self
    }

    /// Standard output must have each of these.
    #[track_caller]
    pub(crate) fn printing(self, parts: &[&str]) -> Self {
        assert_has(&self.stdout, parts);
        self
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A float32 array of this shape, with one value throughout.
pub(crate) fn filled(shape: &[usize], value: f32) -> Array {
    Array::new(shape, &vec![value; shape.iter().product()]).unwrap()
}
