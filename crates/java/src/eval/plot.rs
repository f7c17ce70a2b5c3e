//! A report as a picture: a dot and its interval for each run and metric.

use minijinja::{Environment, context};

use super::metrics::Aggregate;
use super::report::Report;

/// Okabe and Ito's, which people with any common colour blindness tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const LINE: usize = 15;
const LABEL_WIDTH: usize = 120;
/// The width of 0 to 100, and that with the room for the values.
const AXIS_WIDTH: usize = 380;
const PANEL_WIDTH: usize = 450;
/// A generous guess, since the viewer chooses the font.
const LETTER_WIDTH: usize = 8;

impl Report {
    /// Top-1, and where there are several samples, the best of them beside it.
    pub(super) fn plot(&self) -> String {
        let shown = self.aggregates().iter().filter(|own| matches!(own, Aggregate::Top1 | Aggregate::Max));
        let (metrics, runs) = (self.metrics(), &self.summaries);
        let (top, band) = (80 + runs.len() * LINE, runs.len() * LINE + 12);
        let colour = |run: usize| COLOURS[run % COLOURS.len()];
        let panel = |(number, aggregate): (usize, &Aggregate)| {
            let x = |percent: f64| format!("{:.1}", percent * AXIS_WIDTH as f64 / 100.0);
            let cells = metrics.iter().enumerate().flat_map(|metric| (0..runs.len()).map(move |run| (metric, run)));
            let marks = cells.filter_map(|((row, metric), run)| {
                let own = runs[run].estimates[aggregate].get(metric)?;
                let (y, label) = (top + row * band + run * LINE + 13, format!("{:.1}", own.value));
                Some(context! { x => x(own.value), low => x(own.low), high => x(own.high), y, label, colour => colour(run) })
            });
            let ticks: Vec<_> = (0..=100).step_by(20).map(|tick| context! { tick, x => x(tick.into()) }).collect();
            let left = LABEL_WIDTH + number * PANEL_WIDTH;
            context! { title => aggregate.title(), left, ticks, marks => marks.collect::<Vec<_>>() }
        };
        let panels: Vec<_> = shown.enumerate().map(panel).collect();
        let longest = runs.iter().map(|run| run.run.chars().count()).max().unwrap_or(0);
        let key = runs
            .iter()
            .enumerate()
            .map(|(n, run)| context! { name => run.run, y => 46 + n * LINE, colour => colour(n) });
        let rows =
            metrics.iter().enumerate().map(|(n, metric)| context! { title => metric.title(), y => top + n * band });
        let picture = context! {
            heading => self.heading(),
            width => LABEL_WIDTH + (panels.len() * PANEL_WIDTH).max(longest * LETTER_WIDTH + 30),
            bottom => top + metrics.len() * band,
            axis => AXIS_WIDTH,
            key => key.collect::<Vec<_>>(),
            rows => rows.collect::<Vec<_>>(),
            top, band, panels,
        };
        // The name makes the template escape what it is given.
        Environment::new()
            .render_named_str("plot.xml", include_str!("plot.svg"), picture)
            .expect("the template is valid")
    }
}
