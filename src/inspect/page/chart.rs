//! One arena as SVG: steps from left to right, and offsets from the bottom up.

use std::fmt::{self, Display};
use std::ops::Range;

use super::Escaped;
use crate::Text;
use crate::inspect::{ArenaSummary, MethodSummary, Occupant, RegionKind};

const LEFT: f64 = 84.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 340.0;
/// The height of one level of the bars that mark arms and loops.
const LANE: f64 = 8.0;
const LETTER_WIDTH: f64 = 7.5;

pub(super) struct Chart<'a> {
    pub(super) method: &'a MethodSummary,
    pub(super) index: usize,
    /// The offset at the top of the chart.
    pub(super) top: u64,
    pub(super) is_wide: bool,
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (arena, lanes) = (self.arena(), self.lanes());
        let below =
            TOP + HEIGHT + 4.0 + LANE * lanes.iter().max().map_or(0, |deepest| deepest + 1) as f64;
        writeln!(
            f,
            "<svg role=\"img\" viewBox=\"0 0 {} {}\">",
            self.x(self.steps()) + 2.0,
            below + 20.0
        )?;
        self.block(f, "well", &(0..self.steps()), 0..arena.bytes, "")?;
        arena.occupants.iter().try_for_each(|tensor| self.tensor(f, tensor))?;
        for fault in self.method.faults.iter().filter(|fault| fault.arena == self.index) {
            self.block(f, "fault", &fault.steps, fault.bytes.clone(), &fault.text)?;
        }
        for (region, lane) in self.method.regions.iter().zip(lanes) {
            let (x, y) = (self.x(region.steps.start), TOP + HEIGHT + 4.0 + LANE * lane as f64);
            let width = (self.x(region.steps.end) - x - 1.0).max(1.0);
            let kind = match region.kind {
                RegionKind::Arm => "arm",
                RegionKind::Loop => "loop",
            };
            write!(
                f,
                "<rect class=\"{kind}\" x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"6\">"
            )?;
            writeln!(
                f,
                "<title>{kind}: {}</title></rect>",
                Escaped(self.method.describe_steps(&region.steps))
            )?;
        }
        self.axes(f, below + 14.0)?;
        writeln!(f, "</svg>")
    }
}

impl Chart<'_> {
    fn arena(&self) -> &ArenaSummary {
        &self.method.arena_summaries[self.index]
    }

    fn steps(&self) -> usize {
        self.method.instructions.len() + 2
    }

    fn x(&self, step: usize) -> f64 {
        LEFT + (if self.is_wide { 1100.0 } else { 600.0 }) * step as f64 / self.steps() as f64
    }

    fn y(&self, offset: u64) -> f64 {
        TOP + HEIGHT * (1.0 - offset.min(self.top) as f64 / self.top as f64)
    }

    /// How many other regions enclose each.
    fn lanes(&self) -> Vec<usize> {
        let regions = &self.method.regions;
        let mut order: Vec<_> = (0..regions.len()).collect();
        order.sort_by_key(|&at| (regions[at].steps.start, usize::MAX - regions[at].steps.end));
        let (mut lanes, mut open_until) = (vec![0; regions.len()], Vec::new());
        for at in order {
            while open_until.pop_if(|end| *end <= regions[at].steps.start).is_some() {}
            lanes[at] = open_until.len();
            open_until.push(regions[at].steps.end);
        }
        lanes
    }

    fn tensor(&self, f: &mut fmt::Formatter<'_>, tensor: &Occupant) -> fmt::Result {
        let is_lines =
            self.method.bands.iter().any(|band| band.line_buffers.contains(&tensor.value));
        let class = match tensor {
            _ if is_lines => "tensor lines",
            _ if tensor.state => "tensor state",
            _ if tensor.steps.contains(&self.arena().peak.step) => "tensor at-peak",
            _ if tensor.steps.start == 0 => "tensor input",
            _ => "tensor",
        };
        let (label, bytes) = (tensor.label(), tensor.offset..tensor.offset + tensor.bytes);
        self.block(f, class, &tensor.steps, bytes.clone(), &self.details(tensor))?;
        let (left, right) = (self.x(tensor.steps.start), self.x(tensor.steps.end));
        let (top, bottom) = (self.y(bytes.end), self.y(bytes.start));
        if bottom - top >= 16.0 && right - left >= LETTER_WIDTH * label.chars().count() as f64 + 4.0
        {
            let (x, y) = (left.midpoint(right), top.midpoint(bottom));
            writeln!(
                f,
                "<text class=\"name\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>",
                Escaped(label)
            )?;
        }
        Ok(())
    }

    fn details(&self, tensor: &Occupant) -> String {
        let kind = self.method.tensor(tensor.value).map_or("", |known| &known.text);
        let (bytes, offset, when) =
            (tensor.bytes, tensor.offset, self.method.describe_steps(&tensor.steps));
        let mut details =
            format!("{}: {kind}\n{bytes} bytes at offset {offset}, {when}", tensor.label());
        let maker = self
            .method
            .instruction_at(tensor.steps.start)
            .filter(|step| step.results.contains(&tensor.value));
        for line in
            maker.into_iter().flat_map(|step| [&step.text].into_iter().chain(step.source.last()))
        {
            details += &format!("\n{}", Text(line));
        }
        details
    }

    fn block(
        &self,
        f: &mut fmt::Formatter<'_>,
        class: &str,
        steps: &Range<usize>,
        bytes: Range<u64>,
        title: &str,
    ) -> fmt::Result {
        // The smallest tensor still gets a sliver that can be seen and pointed at.
        let (x, bottom) = (self.x(steps.start), self.y(bytes.start));
        let (width, height) =
            ((self.x(steps.end) - x).max(1.0), (bottom - self.y(bytes.end)).max(2.0));
        let y = bottom - height;
        write!(
            f,
            "<rect class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\">"
        )?;
        if !title.is_empty() {
            write!(f, "<title>{}</title>", Escaped(title))?;
        }
        writeln!(f, "</rect>")
    }

    fn axes(&self, f: &mut fmt::Formatter<'_>, baseline: f64) -> fmt::Result {
        let (arena, right) = (self.arena(), self.x(self.steps()));
        let (peak, bound) = (
            self.x(arena.peak.step).midpoint(self.x(arena.peak.step + 1)),
            self.y(arena.lower_bound),
        );
        writeln!(f, "<path class=\"peak\" d=\"M{peak:.1} {}v{}\"/>", TOP - 6.0, HEIGHT + 6.0)?;
        writeln!(f, "<path class=\"bound\" d=\"M{LEFT} {bound:.1}H{right:.1}\"/>")?;
        let mut marks = vec![0, arena.bytes];
        marks.extend(
            (bound - self.y(arena.bytes) > 14.0 && self.y(0) - bound > 14.0)
                .then_some(arena.lower_bound),
        );
        for offset in marks {
            let (x, y) = (LEFT - 6.0, self.y(offset) + 4.0);
            writeln!(f, "<text x=\"{x}\" y=\"{y:.1}\" text-anchor=\"end\">{}</text>", offset)?;
        }
        let middle = format!("{} instructions", self.method.instructions.len());
        for (x, anchor, text) in [
            (LEFT, "start", "inputs"),
            (LEFT.midpoint(right), "middle", &middle),
            (right, "end", "outputs"),
        ] {
            writeln!(
                f,
                "<text x=\"{x:.1}\" y=\"{baseline}\" text-anchor=\"{anchor}\">{text}</text>"
            )?;
        }
        Ok(())
    }
}
