//! The sources of the solver.

use super::Sources;

pub(super) const SOURCES: Sources = sources!("solver" as "exlonggen/solver":
    Archive CallPrinter Catalog ClassFile CodeMap CompiledMethod Cost Dates Effects EntryPoints EnvironmentCalls
    Generator Goal Hints Initializers Instruction Instrumenter JavaText Jdk Lists Literals Main Mutator Node ObjectPool
    Op Overloads Printer Program ProjectLoader Randomness ReadableLiterals Reference RegexSampler Run Search Seeds
    Shrinker Solution StateChangers Stub StubClass StubPrinter TestReader Trace Types UnsafeCall Watchdog,
    "jdk-values.txt");
