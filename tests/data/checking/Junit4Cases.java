package demo;

import static org.junit.Assert.*;

import java.io.IOException;
import java.util.concurrent.ExecutionException;
import org.junit.*;
import org.junit.rules.ExpectedException;

/** A case's comment has the throw that it is checked against, and the verdict that it must get. */
public class Junit4Cases {
    @SuppressWarnings("deprecation")
    @Rule public ExpectedException expected = ExpectedException.none();

    // negative: verified
    @Test public void lambda() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // closed: verified
    @Test public void reference() { assertThrows(UnsupportedOperationException.class, new Subject()::closed); }
    // constructor: verified
    @Test(expected = IllegalArgumentException.class, timeout = 60000) public void annotation() { new Subject(-1); }
    // large: verified
    @Test public void rule() { expected.expect(IllegalArgumentException.class); Subject.check(10); }
    // negative: verified
    @Test public void tryAndFail() {
        long wide = 1; double[][] grid = {};
        try {
            Subject.check(-1);
            fail();
        } catch (IllegalArgumentException e) {
            assertEquals("negative é", e.getMessage());
        }
    }
    // negative: verified
    @Test public void returnOrFail() {
        try { Subject.check(-1); } catch (IllegalArgumentException e) { return; }
        fail();
    }
    // negative: verified
    @Test public void flag() {
        boolean thrown = false;
        try { Subject.check(-1); } catch (IllegalArgumentException e) { thrown = true; }
        assertTrue(thrown);
    }
    // twice.2: verified
    @Test public void secondOnLine() { assertThrows(IllegalStateException.class, () -> Subject.twice(2)); }
    // made: verified
    @Test public void madeElsewhere() { assertThrows(IllegalStateException.class, () -> Subject.made("a")); }
    // rethrow: verified
    @Test public void rethrown() { assertThrows(IOException.class, Subject::rethrow); }
    // read: verified
    @Test public void beforeRethrow() { assertThrows(IOException.class, Subject::rethrow); }
    // lambda: verified
    @Test public void inLambda() { assertThrows(ArithmeticException.class, () -> Subject.lambda().accept(0)); }
    // initialiser: verified
    @Test public void inInitialiser() { assertThrows(AssertionError.class, Subject.Broken::new); }
    // first: verified
    @Test public void staticsAreFresh() { assertThrows(IllegalStateException.class, Subject::first); }

    // twice: from another statement
    @Test public void firstOnLine() { assertThrows(IllegalStateException.class, () -> Subject.twice(2)); }
    // large: from another statement, java.lang.IllegalArgumentException: negative é at demo.Subject.check
    @Test public void otherLine() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // made: from another statement
    @Test public void makerThrows() { assertThrows(IllegalStateException.class, () -> Subject.made(null)); }
    // negative: from another statement
    @Test public void swallowedThenOther() { assertThrows(IllegalArgumentException.class, () -> Subject.swallow(10)); }
    // negative: from another statement
    @Test public void replacedInFinally() { assertThrows(IllegalArgumentException.class, Subject::replace); }
    // negative: the code under test catches
    @Test public void swallowed() { assertThrows(IllegalArgumentException.class, () -> Subject.swallow(0)); }
    // read: only as the cause
    @Test public void wrapped() { assertThrows(IOException.class, Subject::wrap); }
    // negative: only as the cause
    @Test public void wrappedByLibrary() { assertThrows(ExecutionException.class, Subject::wrapInLibrary); }
    // negative: if nothing were thrown
    @Test public void ignored() { try { Subject.check(-1); } catch (IllegalArgumentException e) { } }
    // negative: if nothing were thrown
    @Test public void withoutFail() {
        try { Subject.check(-1); } catch (IllegalArgumentException e) { assertNotNull(e.getMessage()); }
    }
    // negative: if nothing were thrown
    @Test public void catchesItsOwnFailure() { try { Subject.check(-1); fail(); } catch (Throwable e) { } }
    // negative: if nothing were thrown
    @Test(expected = IllegalArgumentException.class) public void throwsItself() {
        try { Subject.check(-1); } catch (IllegalArgumentException e) { }
        throw new IllegalArgumentException();
    }
    // negative: from another statement
    @Test(expected = IllegalArgumentException.class) public void onlyThrowsItself() { throw new IllegalArgumentException(); }
    // negative: if another type were thrown
    @Test public void hidesTheAssertion() {
        try { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); } catch (AssertionError e) { }
    }
    // negative: only the supertype Throwable
    @Test public void anyThrowable() { assertThrows(Throwable.class, () -> Subject.check(-1)); }
    // leak: only the supertype Fault
    @Test public void abstractSupertype() { assertThrows(Subject.Fault.class, Subject::leak); }
    // negative: if another type were thrown
    @Test public void supertypeInHelper() { assertUnchecked(() -> Subject.check(-1)); }
    // negative: outside an assertion
    @Test public void inSetUp() {
        Subject.check(-1);
        assertThrows(IllegalArgumentException.class, () -> Subject.check(-1));
    }
    // negative: fails with org.junit.ComparisonFailure
    @Test public void wrongMessage() {
        assertEquals("a", assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)).getMessage());
    }
    // negative: throws nothing
    @Test public void nothing() { assertThrows(IllegalArgumentException.class, () -> Subject.check(1)); }
    // negative: throws nothing
    @Test public void empty() { }
    // negative: another exception, java.io.IOException: read at demo.Subject.read
    @Test(expected = IllegalArgumentException.class) public void otherType() throws Exception { Subject.read(); }
    // negative: is not run
    @Ignore @Test public void disabled() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: is not run
    @Test public void assumes() {
        assertThrows(IllegalArgumentException.class, () -> Subject.check(-1));
        Assume.assumeTrue(false);
    }
    // negative: is not run
    public void unmarked() { assertThrows(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: creates left
    @Test public void leavesAFile() throws IOException {
        assertTrue(new java.io.File("left").createNewFile());
        assertThrows(IllegalArgumentException.class, () -> Subject.check(-1));
    }
    // negative: verified
    @Test public void findsNoFile() {
        assertFalse(new java.io.File("left").exists());
        assertThrows(IllegalArgumentException.class, () -> Subject.check(-1));
    }

    private static void assertUnchecked(org.junit.function.ThrowingRunnable call) {
        assertThrows(RuntimeException.class, call);
    }
}
