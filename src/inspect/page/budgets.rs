//! A plot of work against RAM, over the budgets that a model can meet.

use std::fmt;

use arenite_emitter::Budget;

const LEFT: f64 = 84.0;
const TOP: f64 = 24.0;
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 200.0;

pub(super) fn plot(f: &mut fmt::Formatter<'_>, budgets: &[Budget]) -> fmt::Result {
    let [least, .., fastest] = budgets else { return Ok(()) };
    let (bytes, most) = (fastest.ram_bytes.max(1) as f64, f64::from(least.work_percent.max(101)));
    let x = |budget: &Budget| LEFT + WIDTH * budget.ram_bytes as f64 / bytes;
    let y = |percent: u32| TOP + HEIGHT * (most - f64::from(percent)) / (most - 100.0);
    let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);

    writeln!(f, "<h2>RAM against work</h2>")?;
    writeln!(
        f,
        "<p>Each mark is a budget for <code>--ram</code>. The work is an estimate for a Cortex-M.</p>"
    )?;
    writeln!(f, "<svg role=\"img\" viewBox=\"0 0 {} {}\">", right + 100.0, bottom + 24.0)?;
    writeln!(
        f,
        "<rect class=\"well\" x=\"{LEFT}\" y=\"{TOP}\" width=\"{WIDTH}\" height=\"{HEIGHT}\"/>"
    )?;
    // A budget between two marks gets the smaller program.
    write!(f, "<path class=\"budgets\" d=\"M{:.1} {:.1}", x(least), y(least.work_percent))?;
    budgets.iter().try_for_each(|it| write!(f, "H{:.1}V{:.1}", x(it), y(it.work_percent)))?;
    writeln!(f, "\"/>")?;
    for budget @ Budget { ram_bytes, work_percent, .. } in budgets {
        let (x, y) = (x(budget), y(*work_percent));
        write!(
            f,
            "<rect class=\"tensor at-peak\" x=\"{:.1}\" y=\"{:.1}\" width=\"10\" height=\"10\">",
            x - 5.0,
            y - 5.0
        )?;
        writeln!(f, "<title>--ram {ram_bytes}: about {work_percent}% of the work</title></rect>")?;
    }
    for percent in [100, most as u32] {
        writeln!(
            f,
            "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{percent}%</text>",
            LEFT - 8.0,
            y(percent) + 4.0
        )?;
    }
    for (budget, y) in [(least, TOP - 10.0), (fastest, bottom + 20.0)] {
        writeln!(
            f,
            "<text x=\"{:.1}\" y=\"{y}\" text-anchor=\"middle\">{} bytes</text>",
            x(budget),
            budget.ram_bytes
        )?;
    }
    writeln!(f, "<text x=\"{LEFT}\" y=\"{}\">0</text>\n</svg>", bottom + 20.0)
}
