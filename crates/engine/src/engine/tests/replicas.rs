//! The threads around the scheduler.

use exlong_completion::Ticket;

use super::fake::{EOS, Fake};
use super::{Random, fixed_length, run};
use crate::engine::runner::Runner;
use crate::engine::{Request, Update};

fn fake() -> Fake {
    Fake::new(40, 16, 64, 8)
}

fn requests(count: usize) -> impl Iterator<Item = Request> {
    (0..count).map(|id| Request::new(id.to_string(), Random(id as u64).tokens(50), &fixed_length(30, 2)))
}

fn drain(runner: &mut Runner) -> Vec<(Ticket, super::Outputs)> {
    let mut finished: Vec<_> =
        std::iter::from_fn(|| runner.next(None).unwrap()).map(|(_, job)| (job.ticket, job.outputs)).collect();
    finished.sort_by_key(|job| job.0);
    finished
}

#[test]
fn replicas_share_the_work_and_give_the_same_tokens() {
    let mut runner = Runner::new(vec![Box::new(fake()), Box::new(fake()), Box::new(fake())], &[EOS]).unwrap();
    let (sender, threads) = std::sync::mpsc::channel();
    runner.submit(requests(200).map(|request| {
        let sender = sender.clone();
        let stream = move |_: Update| sender.send(std::thread::current().id()).unwrap();
        Ok(Request { stream: Some(Box::new(stream)), ..request })
    }));
    let outputs: Vec<_> = drain(&mut runner).into_iter().map(|job| job.1).collect();
    assert_eq!(outputs, run(&mut fake(), requests(200)).0);
    assert_eq!(threads.try_iter().collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(runner.statistics().output_tokens, 200 * 60);
}

#[test]
fn a_cancelled_prompt_gives_no_result_and_the_engine_goes_on() {
    let mut runner = Runner::new(vec![Box::new(fake())], &[EOS]).unwrap();
    runner.submit(requests(5).map(Ok));
    runner.cancel_all();
    let mut tickets: Vec<_> = runner.submit(requests(3).map(Ok)).into_iter().map(Result::unwrap).collect();
    runner.cancel(tickets.remove(1));
    assert_eq!(drain(&mut runner).iter().map(|job| job.0).collect::<Vec<_>>(), tickets);
}

#[test]
fn a_failing_back_end_is_an_error_and_not_a_hang() {
    let mut failing = fake();
    failing.steps_until_failure = 3;
    let mut runner = Runner::new(vec![Box::new(failing)], &[EOS]).unwrap();
    for message in ["the card fell out", "the engine stopped after an earlier error"] {
        runner.submit(requests(2).map(Ok));
        assert_eq!(runner.next(None).unwrap_err().to_string(), message);
    }
}

#[test]
fn prompts_that_cannot_run_are_refused_one_by_one() {
    let mut runner = Runner::new(vec![Box::new(fake())], &[EOS]).unwrap();
    let prompts = [vec![], vec![1; 4096], vec![1; 625], vec![64], vec![1; 624]];
    let tickets = runner.submit(prompts.map(|prompt| Ok(Request::new("", prompt, &fixed_length(1, 1)))));
    for (ticket, cause) in tickets.iter().zip(["empty", "context is 4096", "memory for 624", "token 64"]) {
        assert!(ticket.as_ref().unwrap_err().to_string().contains(cause), "{ticket:?}");
    }
    assert_eq!(drain(&mut runner).len(), 1);
}
