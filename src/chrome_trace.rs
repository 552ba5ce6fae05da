//! Chrome's trace format, which Perfetto and `chrome://tracing` read.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

/// One row of the picture.
#[derive(Clone, Copy, Default)]
pub(crate) struct Track {
    pub(crate) process: usize,
    pub(crate) thread: usize,
}

impl Track {
    /// The event that names its process.
    pub(crate) fn process_name(self, name: &str) -> Value {
        self.metadata("process_name", name)
    }

    /// The event that names the track itself.
    pub(crate) fn thread_name(self, name: &str) -> Value {
        self.metadata("thread_name", name)
    }

    fn metadata(self, what: &str, name: &str) -> Value {
        let Self { process, thread } = self;
        json!({ "ph": "M", "name": what, "pid": process, "tid": thread, "args": { "name": name } })
    }

    /// The event for a stretch of time, in microseconds.
    pub(crate) fn slice<T: Serialize>(self, name: &str, start: T, length: T, args: Value) -> Value {
        json!({
            "ph": "X", "name": name, "pid": self.process, "tid": self.thread,
            "ts": start, "dur": length, "args": args,
        })
    }
}

/// Writes the events one at a time, since each takes kilobytes as a `Value`.
pub(crate) fn write(events: impl Iterator<Item = Value>, mut out: impl Write) -> io::Result<()> {
    out.write_all(br#"{"traceEvents":"#)?;
    serde::Serializer::collect_seq(&mut serde_json::Serializer::new(&mut out), events)?;
    out.write_all(b"}")
}
