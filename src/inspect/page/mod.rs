//! A page that draws programs' memory: offset against time. It loads nothing from elsewhere.

mod budgets;
mod chart;

use std::fmt::{self, Display, Write};

use chart::Chart;

use super::bands::BandLines;
use super::print::{ArenaLine, PeakLine};
use super::{ArenaSummary, MethodSummary, Summary};
use crate::Text;

/// One or more programs side by side, each under a title. It displays as HTML.
#[derive(Clone, Debug)]
pub struct Page<'a> {
    programs: Vec<(&'a str, &'a Summary)>,
}

const SCRIPT: &str = "addEventListener('mouseover', event => {
  const title = event.target.closest('rect')?.querySelector('title');
  if (title) document.getElementById('details').textContent = title.textContent;
});";

const LEGEND: [(&str, &str); 8] = [
    ("tensor", "tensor"),
    ("input", "input"),
    ("state", "state"),
    ("lines", "line buffer"),
    ("peak", "live at the peak"),
    ("fault", "corrupted"),
    ("faint", "arm of a cond"),
    ("ink", "loop"),
];

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles: Vec<_> = self.programs.iter().map(|(title, _)| *title).collect();
        writeln!(f, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(f, "<title>Memory of {}</title>", Escaped(Text(&titles.join(" and "))))?;
        writeln!(f, "<style>\n{}</style>\n<p class=\"legend\">", include_str!("style.css"))?;
        for (colour, meaning) in LEGEND {
            writeln!(f, "<i style=\"background: var(--{colour})\"></i>{meaning}")?;
        }
        writeln!(f, "</p>\n<main>")?;
        for (title, program) in &self.programs {
            writeln!(
                f,
                "<article>\n<h1>{}</h1>\n<p>{}</p>",
                Escaped(Text(title)),
                program.flash()
            )?;
            program.methods.iter().try_for_each(|method| self.method(f, method))?;
            budgets::plot(f, &program.budgets)?;
            writeln!(f, "</article>")?;
        }
        writeln!(f, "</main>\n<pre id=\"details\">Point at a block to see what it is.</pre>")?;
        writeln!(f, "<script>\n{SCRIPT}\n</script>\n</html>")
    }
}

impl<'a> Page<'a> {
    /// Of these programs, each with its title.
    pub fn new(programs: impl IntoIterator<Item = (&'a str, &'a Summary)>) -> Self {
        Self { programs: programs.into_iter().collect() }
    }

    fn method(&self, f: &mut fmt::Formatter<'_>, method: &MethodSummary) -> fmt::Result {
        writeln!(f, "<h2>{}</h2>\n<p>{}</p>", Escaped(Text(&method.name)), method.ram())?;
        method.streaming.iter().try_for_each(|streaming| writeln!(f, "<p>{streaming}</p>"))?;
        for band in &method.bands {
            writeln!(f, "<pre>{}</pre>", Escaped(BandLines { method, band }))?;
        }
        if !method.float_layers.is_empty() {
            writeln!(f, "<details open><summary>Layers that run in floats</summary><ul>")?;
            method
                .float_layers
                .iter()
                .try_for_each(|layer| writeln!(f, "<li>{}", Escaped(layer)))?;
            writeln!(f, "</ul></details>")?;
        }
        let methods = self.programs.iter().flat_map(|(_, program)| &program.methods);
        let twins = methods.filter(|twin| twin.name == method.name);
        let arenas = method.arena_summaries.iter().enumerate();
        for (index, arena) in arenas.filter(|(_, arena)| arena.bytes > 0) {
            // The same arena of the same method has one scale, so that two programs compare.
            let sizes = twins.clone().filter_map(|twin| twin.arenas.get(index).copied());
            let top = sizes.fold(arena.bytes, u64::max);
            writeln!(f, "<h3>{}</h3>", Escaped(ArenaLine { method, index, arena }))?;
            writeln!(f, "<p>{}</p>", Escaped(PeakLine { method, arena }))?;
            Chart { method, index, top, is_wide: self.programs.len() == 1 }.fmt(f)?;
            live_at_peak(f, arena)?;
        }
        method
            .faults
            .iter()
            .try_for_each(|fault| writeln!(f, "<p class=\"fault\">{}</p>", Escaped(&fault.text)))
    }
}

fn live_at_peak(f: &mut fmt::Formatter<'_>, arena: &ArenaSummary) -> fmt::Result {
    let open = if arena.peak.live.len() <= 8 { " open" } else { "" };
    writeln!(f, "<details{open}><summary>Live at the peak</summary>")?;
    writeln!(f, "<table><tr><th>tensor<th>offset<th>bytes")?;
    for tensor in &arena.peak.live {
        let (offset, bytes) = (tensor.offset, tensor.bytes);
        writeln!(f, "<tr><td>{}<td>{offset}<td>{bytes}", Escaped(tensor.label()))?;
    }
    writeln!(f, "</table></details>")
}

/// Anything, as text that stays text in HTML.
struct Escaped<T>(T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|letter| match letter {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ => f.write_char(letter),
        })
    }
}
