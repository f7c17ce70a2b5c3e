//! The sources of the search, which are compiled with the project's JDK on first use.

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("exlonggen/solver/", $name, ".java"), include_str!(concat!("../../../java/solver/", $name, ".java")))),*]
    };
}

pub(super) const ALL: &[(&str, &str)] = sources![
    "Archive",
    "Bytes",
    "CallPrinter",
    "Catalog",
    "ClassFile",
    "CodeMap",
    "Cost",
    "Dates",
    "Dice",
    "Entries",
    "Finding",
    "Generator",
    "Goal",
    "Hazard",
    "Hints",
    "Instruction",
    "Instrumenter",
    "JavaText",
    "Jdk",
    "Literals",
    "Main",
    "Movers",
    "Mutator",
    "Node",
    "Op",
    "Overloads",
    "Polisher",
    "Pool",
    "Printer",
    "Program",
    "RegexSampler",
    "Routine",
    "Run",
    "Search",
    "Seeds",
    "Shrinker",
    "Stub",
    "StubPrinter",
    "Surroundings",
    "TestReader",
    "Trace",
    "Types",
    "Watchdog",
    "World",
];
