//! The public API, as a program uses it.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use exlong_gen::completer::{Capabilities, Completer, ModelSource, Prompt, Prompter, Purpose, Request};
use exlong_gen::{
    Checking, ErrorKind, Finish, Generator, ModelOptions, Origin, Output, Progress, Project, Query, Result, Session,
    Status, Strategy, Ticket,
};

use crate::support::Sandbox;
use crate::support::jars::JUNIT4;

fn with_coin() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    let source = "public class Coin { public static void check(int cents) { if (cents < 0) throw new Error(); } }";
    sandbox.write("project/src/main/java/Coin.java", source);
    sandbox
}

fn checking(strategy: Strategy, class_path: &str) -> Checking {
    let mut checking = Checking::default();
    (checking.strategy, checking.classpath) = (strategy, Some(class_path.into()));
    checking
}

#[test]
fn the_solver_needs_no_model_and_a_suite_is_written_only_into_a_build_that_can_run_it() {
    if !Sandbox::enter(with_coin) {
        return;
    }
    let progress = Progress::default();
    let project = Project::open("project", &progress).unwrap();
    // The sandbox is offline, and has no model.
    let mut generator = Generator::load(&ModelOptions::new("small"), &progress).unwrap();
    let mut suite = |strategy, class_path: &str| {
        let suite = generator.write_suite(&project, &Query::default(), &checking(strategy, class_path)).unwrap();
        assert_eq!((suite.tests[0].status, &*suite.tests[0].model), (Status::Verified, "none"));
        suite
    };
    let written = Path::new("project/src/test/java/CoinTest.java");
    assert_eq!(suite(Strategy::Solver, "").write().unwrap_err().kind(), ErrorKind::Environment);
    assert!(!written.exists());
    suite(Strategy::Fast, &JUNIT4).write().unwrap();
    assert!(std::fs::read_to_string(written).unwrap().contains("Coin.check(-1)"));
    assert_eq!(generator.write(&project, &Query::new("check", "Error")).unwrap_err().kind(), ErrorKind::Environment);
}

/// Calls `check` with 1, and then with 0, -1 and so on. It reports what it is asked.
struct Countdown {
    asked: Sender<String>,
    count: u64,
    unanswered: VecDeque<Ticket>,
}

impl Completer for Countdown {
    fn model_name(&self) -> &str {
        "countdown"
    }

    fn prompter(&self) -> Prompter {
        Prompter::chat(2000)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn submit(&mut self, request: Request) -> Result<Ticket> {
        self.asked.send(request.prompt.turns.unwrap().request).unwrap();
        self.count += 1;
        self.unanswered.push_back(Ticket(self.count));
        Ok(Ticket(self.count))
    }

    fn poll(&mut self, _: Duration) -> Result<Option<(Ticket, Vec<Output>)>> {
        Ok(self.unanswered.pop_front().map(|ticket| {
            let cents = 2 - ticket.0 as i64;
            let test = format!("@Test(expected = Error.class) public void refuses() {{ Coin.check({cents}); }}");
            (ticket, vec![Output::new(format!("```java\n{test}\n```"), Vec::new(), Finish::Eos)])
        }))
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.unanswered.retain(|&own| own != ticket);
    }
}

#[test]
fn a_completer_of_the_callers_own_is_asked_and_shown_its_failures() {
    if !Sandbox::enter(with_coin) {
        return;
    }
    let (progress, (asked, requests)) = (Progress::default(), channel());
    let project = Project::open("project", &progress).unwrap();
    let model = Countdown { asked, count: 0, unanswered: VecDeque::new() };
    let mut generator = Generator::new(Session::with_completer(model, &progress));
    let (all, checking) = (Query::default(), checking(Strategy::Model, &JUNIT4));
    let suite = generator.write_suite(&project, &all, &checking).unwrap();

    let test = &suite.tests[0];
    assert_eq!((test.status, test.origin, &*test.model), (Status::Verified, Origin::Repair, "countdown"));
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(requests.len() == 3 && requests[2].contains("Coin.check(0)"), "{requests:?}");
    assert_eq!(suite.changes.paths(), ["src/test/java/CoinTest.java"]);
    assert!(suite.report.html().contains("Coin.check(-1)"));
    assert!(suite.rows(&generator.session.prompter().unwrap()).unwrap()[0].output.contains("Coin.check(-1)"));

    generator.session.cancel.cancel();
    assert_eq!(generator.write_suite(&project, &all, &checking).unwrap_err().kind(), ErrorKind::Interrupted);
}

#[test]
fn texts_score_together_as_they_do_alone_and_natural_code_scores_best() {
    if !Sandbox::enter(Sandbox::with_real_hub) {
        return;
    }
    let options = ModelOptions { device: exlong_gen::Device::Cpu, ..ModelOptions::new("tiny") };
    let mut model = options.load(Purpose::default(), &Progress::default()).unwrap();
    let prompt = Prompt { turns: None, opening: "int sum = 0;\n".repeat(12) + "for (int i = 0; i < n;" };
    let texts = [" zq7 )( optional4 sum sum sum ;;", " i++) {", " i--) {", ""];
    let mut score = |texts: &[&str]| model.log_probabilities(&prompt, texts).unwrap().unwrap();
    let together = score(&texts);
    assert_eq!(together, texts.map(|text| score(&[text])[0]));
    assert!(together[0] < together[2] && together[2] < together[1] && together[1] < 0.0, "{together:?}");
    assert_eq!((together[3], score(&[]).len()), (0.0, 0));
}
