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
        let is_users = !file.replace('\\', "/").contains("/torch/");
        let file = SourceLine::file_name(file);
        Some((is_users, SourceLine { file, line: line.parse().ok()?, function, code }))
    });
    frames.max_by_key(|frame| frame.0).map(|frame| frame.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_the_users_file_is_kept() {
        for path in ["/home/me/secret/net.py", r"C:\Users\me\net.py", "net.py"] {
            let trace = format!(
                "File \"{path}\", line 7, in forward\n  y = f(x)\n\
                 File \"/lib/torch/nn/linear.py\", line 1, in forward\n  return z"
            );
            let frame = users_frame(&trace).unwrap();
            assert_eq!((&*frame.file, frame.line), ("net.py", 7));
        }
    }
}
