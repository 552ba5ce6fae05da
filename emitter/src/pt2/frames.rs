//! Finds the line of the user's model that a node comes from.

use arenite_runtime::limits::clipped;

use crate::image::SourceLine;

/// The innermost frame of a Python stack trace that is not in PyTorch itself, or else the innermost.
pub(super) fn users_frame(trace: &str) -> Option<SourceLine> {
    let frames = trace.split("File \"").filter_map(|frame| {
        let (file, rest) = frame.split_once("\", line ")?;
        let (line, rest) = rest.split_once(", in ")?;
        let mut lines = rest.lines().map(|line| clipped(line.trim()).to_owned());
        let (function, code) = (lines.next()?, lines.next().unwrap_or_default());
        Some(SourceLine {
            file: clipped(file).to_owned(),
            line: line.parse().ok()?,
            function,
            code,
        })
    });
    frames.max_by_key(|frame| !frame.file.replace('\\', "/").contains("/torch/"))
}
