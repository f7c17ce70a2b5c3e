//! What is verified, and what is not.

use super::*;

#[test]
fn only_a_test_that_asserts_the_targets_own_exception_is_verified() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT)]);
    let (mut steps, mut expected) = cases("", include_str!("../../data/checking/Junit4Cases.java"));
    let junit3 = "package demo; public class Old extends junit.framework.TestCase {
        public void testIt() { try { Subject.check(-1); fail(); } catch (IllegalArgumentException e) { } } }";
    steps.extend([
        check(&throw("negative"), junit3, "testIt"),
        check(&throw("negative"), &junit3.replace("check", "chuck"), "testIt"),
    ]);
    expected.extend(["verified", "does not compile: cannot find symbol symbol: method chuck(int)"]);
    let rows = with_junit4(&sandbox, &steps).success().rows();
    assert_verdicts(&rows, &expected);
    assert_eq!(rows[0]["message"], "negative é");
}

#[test]
fn what_a_test_does_to_its_jvm_costs_no_other_test() {
    let sandbox = project(&[(SUBJECT_FILE, SUBJECT), ("data.txt", "data")]);
    let (steps, expected) = cases("", include_str!("../../data/checking/HazardCases.java"));
    assert_verdicts(&with_junit4(&sandbox, &steps).success().rows(), &expected);
    assert_eq!(std::fs::read(sandbox.path(PROJECT).join("data.txt")).unwrap(), b"data");
}
