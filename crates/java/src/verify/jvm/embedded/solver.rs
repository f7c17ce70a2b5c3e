//! The sources of the solver.

use super::Sources;

pub(super) const SOURCES: Sources = sources!("solver" as "exlonggen/solver":
    Annotations Archive Beans CallPrinter Catalog Catches ClassFile CodeMap Collaborators CompiledMethod Cost Dates
    Effects EntryPoints EnvironmentCalls Evidence Excerpt ExistingFixture Finisher Fixture Fixtures Gaps Generator Goal
    Hints Initializers Instruction Instrumenter JavaText Jdk Library Lists Literals Main Messages MockCall Mocks Mutator
    NearMisses NewFixture Node ObjectPool Obstacles Op Overloads Payload Placement PlainObjects Printer Producers Program
    ProjectLoader Randomness ReadableLiterals Reason Reference RegexSampler Request Requests Run Runs Search Seeds
    Shrinker Solution StateChangers Stub StubClass StubPrinter StubbingPrinter Stubbings TempFiles TestClasses
    TestReader Trace Types UnsafeCall UsualValues Watchdog,
    "jdk-values.txt");
