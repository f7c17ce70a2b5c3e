use exlong_base::Progress;
use exlong_completion::{PromptFormat, Prompter};

use super::Candidate;
use super::answer::candidate_from_answer;
use crate::analysis::guard::Reachability;
use crate::generate::model::scaffold::Scaffold;
use crate::generate::prompt::Task;
use crate::{Context, Framework, Project, Query};

const ACCOUNT: &str = "package bank;
import java.math.BigDecimal;
public class Account {
    public enum Kind { CURRENT, SAVINGS }
    private boolean closed;
    private int balance;
    public Account(int balance) { if (balance < 0) throw new IllegalArgumentException(); this.balance = balance; }
    public void close() { closed = true; }
    public void take(int amount, String note) {
        if (closed) throw new IllegalStateException();
        if (note.trim().isEmpty()) throw new UnsupportedOperationException();
        if (amount > balance) throw new ArithmeticException();
    }
}";
const ACCOUNT_TEST: &str = "package bank;

import org.junit.Test;

public class AccountTest {
    private final Account account = AccountTest.make();
    static Account make() { return new Account(1); }
    @Test public void takes() { account.take(1, \"a\"); }
}";

fn bank() -> (tempfile::TempDir, Project) {
    project_of(&[("src/main/java/bank/Account.java", ACCOUNT), ("src/test/java/bank/AccountTest.java", ACCOUNT_TEST)])
}

fn project_of(files: &[(&str, &str)]) -> (tempfile::TempDir, Project) {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let project = Project::open(folder.path(), &Progress::default()).unwrap();
    (folder, project)
}

fn from_answer(query: &Query, answer: &str) -> Result<Candidate, String> {
    let (_folder, project) = bank();
    candidate_from_answer(&project, &Task::picked(&project, query).unwrap(), answer)
}

#[test]
fn a_whole_answer_is_taken_out_of_its_prose_and_gets_its_imports() {
    let answer = "Sure {here} it is:\r\n```java\r\n  void testIt() {\r\n      List<Kind> kinds = Arrays.asList(Kind.SAVINGS);\r\n      \
        assertEquals(BigDecimal.ONE, \"Map }\");\r\n  }\r\n```\r\nIt checks that.";
    let query = Query { test_name: Some("refuses".into()), ..Query::new("take", "ArithmeticException") };
    let expected = "package bank;

import static org.junit.Assert.assertEquals;

import bank.Account.Kind;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;
import org.junit.Test;

public class AccountExceptionTest {
    private final Account account = AccountExceptionTest.make();
    static Account make() { return new Account(1); }

    @Test
    public void refuses() throws Exception {
        List<Kind> kinds = Arrays.asList(Kind.SAVINGS);
        assertEquals(BigDecimal.ONE, \"Map }\");
    }
}
";
    assert_eq!(from_answer(&query, answer).unwrap().class.source, expected);
}

#[test]
fn an_answer_without_a_whole_test_says_so() {
    let reason = |answer| from_answer(&Query::new("take", "ArithmeticException"), answer).err().unwrap();
    assert!(reason("I cannot.").contains("no complete test method"));
    assert!(reason("@Test public void t() { account.take(").contains("no complete test method"));
    assert!(reason("@Test public void t() { account take( ; }").contains("not Java"));
}

#[test]
fn literals_decide_the_guard_through_constructors_set_up_calls_and_earlier_throws() {
    let (_folder, project) = bank();
    for (exception, set_up, arguments, expected) in [
        ("ArithmeticException", "new Account(5);", "6, \"a\"", Reachability::Reaches),
        ("ArithmeticException", "new Account(5);", "5, \"a\"", Reachability::Misses),
        ("ArithmeticException", "new Account(5);", "6, \" \"", Reachability::Misses),
        ("ArithmeticException", "new Account(-1);", "6, \"a\"", Reachability::Misses),
        ("IllegalStateException", "new Account(5);", "1, \"a\"", Reachability::Misses),
        ("IllegalStateException", "new Account(5);\n    subject.close();", "1, \"a\"", Reachability::Reaches),
    ] {
        let task = Task::picked(&project, &Query::new("take", exception)).unwrap();
        // With no guard shown, a sample has no comments. `account` is taken by a field.
        let scaffold = Scaffold::new(&project, &task, false).unwrap();
        let (amount, note) = arguments.split_once(", ").unwrap();
        let sample = format!(
            "\n    Account subject = {set_up}\n    int amount = {amount};\n    String note = {note};\n    \
             assertThrows({exception}.class, () -> subject.take(amount, note));\n}}"
        );
        let pattern = regex_automata::hybrid::regex::Regex::new(&format!("^(?:{})$", scaffold.pattern)).unwrap();
        assert!(pattern.is_match(&mut pattern.create_cache(), &sample), "{sample}");
        assert_eq!(scaffold.candidate(&sample).unwrap().reachability, expected, "{sample}");
    }
}

#[test]
fn the_assertion_suits_the_framework() {
    let (_folder, project) = bank();
    let sample = "\n    // choose balance so that balance < 0\n    int balance = -1;\n    \
                  assertThrows(IllegalArgumentException.class, () -> new Account(balance));\n}";
    for (framework, expected) in [
        (
            Framework::Junit5,
            "import static org.junit.jupiter.api.Assertions.assertThrows;\n\nimport org.junit.jupiter.api.Test;",
        ),
        (Framework::Testng, "import static org.testng.Assert.assertThrows;\n\nimport org.testng.annotations.Test;"),
        // Nothing says that this JUnit 4 is 4.13.
        (Framework::Junit4, "@Test(expected = IllegalArgumentException.class)"),
    ] {
        let query = Query { framework: Some(framework), ..Query::new("Account", "IllegalArgumentException") };
        let task = Task::picked(&project, &query).unwrap();
        let source = Scaffold::new(&project, &task, true).unwrap().candidate(sample).unwrap().class.source;
        assert!(source.contains(expected) && source.contains("new Account(-1)") && !source.contains("//"), "{source}");
    }
}

#[test]
fn comments_give_the_values_of_constants_and_keep_the_end_of_a_long_guard() {
    let checks: String = (0..30).map(|n| format!("if (size == {n}) return;")).collect();
    let source = format!(
        "public class Pool {{ static final int MOST = 64; int limit;
            Pool(int limit, String name) {{ if (limit > MOST || name == null) throw new Error(); this.limit = limit; }}
            void fill(int pool, java.io.ObjectInput in) {{ if (pool > limit + MOST) throw new IllegalStateException(); }}
            static void grow(int size) {{ {checks} if (size > MOST) throw new ArithmeticException(); }}
            static void name(String text) {{ if (text.indexOf(':') > 0) throw new SecurityException(); }} }}"
    );
    let (_folder, project) = project_of(&[("Pool.java", &source)]);
    let frame = |method, exception| {
        let task = Task::picked(&project, &Query::new(method, exception)).unwrap();
        let scaffold = Scaffold::new(&project, &task, true).unwrap();
        scaffold.opening + &scaffold.pattern.replace('\\', "")
    };
    let fill = frame("fill", "IllegalStateException");
    for part in [
        "// throws when pool > limit + 64\n",
        "// new Pool(limit, name) needs limit <= 64 and makes this.limit == limit",
        "Pool subject = ",
        "ObjectInput in = (?:null);",
    ] {
        assert!(fill.contains(part), "{part} is not in {fill}");
    }
    let grow = frame("grow", "ArithmeticException");
    assert!(grow.contains("size > 64\n") && !grow.contains("size != 0") && !grow.contains("throws when"), "{grow}");
    assert!(frame("name", "SecurityException").contains("text.indexOf(':') > 0"));
}

#[test]
fn only_text_whose_bytes_are_the_same_everywhere_is_turned_into_bytes() {
    let source = "public class Data { static void read(String name, byte[] bytes, java.io.InputStream in) { throw new Error(); } }";
    let (_folder, project) = project_of(&[("Data.java", source)]);
    let task = Task::picked(&project, &Query::new("read", "Error")).unwrap();
    let pattern =
        regex_automata::hybrid::regex::Regex::new(&Scaffold::new(&project, &task, true).unwrap().pattern).unwrap();
    let allows = |[name, bytes, stream]: [&str; 3]| {
        let sample = format!(
            "\n    String name = \"{name}\";\n    byte[] bytes = \"{bytes}\".getBytes();\n    \
             InputStream in = new ByteArrayInputStream(\"{stream}\".getBytes());\n    \
             assertThrows(Error.class, () -> Data.read(name, bytes, in));\n}}"
        );
        pattern.is_match(&mut pattern.create_cache(), &sample)
    };
    assert!(allows([r"\u4e00", "a", "a"]));
    assert!(!allows(["a", r"\u4e00", "a"]) && !allows(["a", "a", r"\u4e00"]) && !allows([r"\u0022", "a", "a"]));
}

#[test]
fn a_scaffold_uses_the_fields_of_the_test_class_and_stubs_the_calls_on_the_way() {
    let shop = "import java.util.*; import java.util.concurrent.Callable;
        interface Stock extends Callable<Optional<String>> { boolean has(String item, int count); void save(String item); }
        class Shop { private Stock stock; private List<String> sold = new ArrayList<>();
            boolean lacks(String item) { return !stock.has(item, 1); }
            void sell(String item) throws Exception {
                if (sold.isEmpty()) stock.call();
                if (lacks(item)) throw new IllegalStateException();
                try { stock.save(item); } catch (SecurityException e) { throw new ArithmeticException(); } } }";
    let test = "import org.junit.jupiter.api.Test; import org.mockito.*;
        class ShopTest { static final String PEN = \"pen\"; @Mock Stock shelf; @InjectMocks Shop shop; }";
    let (_folder, project) = project_of(&[("src/main/java/Shop.java", shop), ("src/test/java/ShopTest.java", test)]);
    let has = "\n    when(shelf.has(any(), anyInt())).thenReturn(true);";
    let note = "\n    when(shelf.call()).thenReturn(Optional.empty());";
    let save = "\n    doThrow(SecurityException.class).when(shelf).save(any());";
    for (exception, stubs, fits) in [
        ("IllegalStateException", has.to_owned(), true),
        ("IllegalStateException", format!("{note}{has}"), true),
        ("IllegalStateException", String::new(), false),
        ("IllegalStateException", format!("{has}{save}"), false),
        ("ArithmeticException", format!("{has}{save}"), true),
    ] {
        let task = Task::picked(&project, &Query::new("sell", exception)).unwrap();
        let scaffold = Scaffold::new(&project, &task, false).unwrap();
        let sample =
            format!("{stubs}\n    String item = PEN;\n    assertThrows({exception}.class, () -> shop.sell(item));\n}}");
        let pattern = regex_automata::hybrid::regex::Regex::new(&format!("^(?:{})$", scaffold.pattern)).unwrap();
        assert_eq!(pattern.is_match(&mut pattern.create_cache(), &sample), fits, "{sample}\n{}", scaffold.pattern);
        let source = scaffold.candidate(&sample).unwrap().class.source;
        assert!(source.contains("shop.sell(PEN)") && source.contains("@InjectMocks"), "{source}");
        assert_eq!(source.contains("() throws Exception"), stubs.contains("call()"), "{source}");
        assert!(!fits || source.contains("import static org.mockito.ArgumentMatchers.anyInt;"), "{source}");
    }

    let (query, mut prompter) = (Query::new("sell", "IllegalStateException"), Prompter::chat(2000));
    let signature = "Optional<String> shelf.call(); // a Mockito mock";
    assert!(project.prompt(&query, Context::Full, &prompter).unwrap().1.contains(signature));
    prompter.settings.prompt_format = PromptFormat::Exlong;
    assert!(!project.prompt(&query, Context::Full, &prompter).unwrap().1.contains("collaborators"));
}
