//! What goes to standard error: errors, warnings and progress. If it is closed, they are dropped.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Failure;
use crate::Text;

pub(super) fn report(failure: &Failure) {
    say("error", failure);
    if let Some(hint) = failure.hint() {
        say("hint", hint);
    }
}

/// A message may quote a file or its name, so no control character but a line break gets through.
pub(super) fn say(label: &str, message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.split('\n').map(|line| Text(line).to_string()).collect();
    let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n"));
}

pub(super) fn warn(message: impl Display) {
    say("warning", message);
}

/// Shows on a terminal that work is under way, until it is dropped. Elsewhere it shows nothing.
pub(super) fn spinner(message: impl Display) -> ProgressBar {
    animate(
        ProgressBar::new_spinner().with_message(Text(&message.to_string()).to_string()),
        "{spinner} {msg} {elapsed}",
    )
}

/// The same for work of a known number of steps.
pub(super) fn bar(unit: &'static str, steps: usize) -> ProgressBar {
    animate(
        ProgressBar::new(steps as u64).with_message(unit),
        "{bar:30} {pos}/{len} {msg} {elapsed}",
    )
}

fn animate(bar: ProgressBar, template: &str) -> ProgressBar {
    if !bar.is_hidden() {
        bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}
