//! Totals since the start, in Prometheus's text format.

use std::collections::BTreeMap;
use std::time::Duration;

use exlong_engine::Statistics;
use hyper::StatusCode;

const BUCKET_SECONDS: [f64; 12] = [0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

#[derive(Default)]
pub(crate) struct Metrics {
    responses: BTreeMap<u16, u64>,
    pub abandoned: u64,
    pub first_token: Histogram,
    pub duration: Histogram,
}

#[derive(Default)]
pub(crate) struct Histogram {
    /// How many took no longer than each bucket's bound.
    within: [u64; BUCKET_SECONDS.len()],
    count: u64,
    seconds: f64,
}

impl Histogram {
    pub fn observe(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.within.iter_mut().zip(BUCKET_SECONDS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        (self.count, self.seconds) = (self.count + 1, self.seconds + seconds);
    }

    fn samples(&self) -> Vec<String> {
        let buckets =
            BUCKET_SECONDS.iter().zip(self.within).map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"));
        let Self { count, seconds, .. } = self;
        buckets
            .chain([format!("_bucket{{le=\"+Inf\"}} {count}"), format!("_sum {seconds}"), format!("_count {count}")])
            .collect()
    }
}

impl Metrics {
    pub fn count_response(&mut self, status: StatusCode) {
        *self.responses.entry(status.as_u16()).or_default() += 1;
    }

    pub fn text(&self, engine: &Statistics, open: usize) -> String {
        let one = |value: u64| vec![format!(" {value}")];
        let responses = self.responses.iter().map(|(code, count)| format!("{{code=\"{code}\"}} {count}"));
        let families = [
            ("responses_total", "counter", "HTTP responses, by status", responses.collect()),
            ("requests_open", "gauge", "Requests that are running or waiting", one(open as u64)),
            ("requests_abandoned_total", "counter", "Requests given up before their end", one(self.abandoned)),
            ("first_token_seconds", "histogram", "From a request to its first token", self.first_token.samples()),
            ("request_seconds", "histogram", "From a request to its last token", self.duration.samples()),
            ("prompt_tokens_total", "counter", "Tokens of prompts", one(engine.prompt_tokens)),
            ("prefix_hit_tokens_total", "counter", "Tokens of prompts that were cached", one(engine.prefix_hits)),
            ("output_tokens_total", "counter", "Tokens written", one(engine.output_tokens)),
            ("draft_tokens_total", "counter", "Tokens guessed", one(engine.drafted)),
            ("accepted_draft_tokens_total", "counter", "Tokens guessed right", one(engine.accepted)),
            ("preemptions_total", "counter", "Sequences that had to give up their memory", one(engine.preemptions)),
            ("steps_total", "counter", "Passes through the model", one(engine.steps)),
        ];
        let mut text = String::new();
        for (name, kind, help, samples) in families {
            text += &format!("# HELP exlong_gen_{name} {help}\n# TYPE exlong_gen_{name} {kind}\n");
            text.extend(samples.iter().map(|sample| format!("exlong_gen_{name}{sample}\n")));
        }
        text
    }
}
